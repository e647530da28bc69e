from core.sections import Section
from throttling.models.suppression import SuppressionPolicy
from throttling.suppression.services import redate_bounces

SECTIONS = [
    Section(
        name="suppression",
        model=SuppressionPolicy,
        fields=["bounce_period", "mirror_suppressed", "mirror_capped"],
        after_save=redate_bounces,
    )
]

from core.configuration.sections import Section
from suppression.models.entries import SuppressionPolicy
from suppression.services.edits import redate_bounces

SECTIONS = [
    Section(
        name="suppression",
        model=SuppressionPolicy,
        fields=["bounce_period", "mirror_suppressed", "mirror_capped"],
        after_save=redate_bounces,
    )
]

import factory
from django.utils import timezone

from suppression.models import MirroredAddress, SuppressionEntry
from suppression.rules.reasons import Origin, SuppressionReason


class SuppressionEntryFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = SuppressionEntry

    address = factory.Sequence(lambda number: f"suppressed{number}@example.com")
    reason = SuppressionReason.UNSUBSCRIBED
    origin = Origin.HUBSPOT
    started_at = factory.LazyFunction(timezone.now)


class MirroredAddressFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = MirroredAddress

    address = factory.Sequence(lambda number: f"suppressed{number}@example.com")
    checked_at = factory.LazyFunction(timezone.now)

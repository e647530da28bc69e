import factory
from django.utils import timezone

from enrichment.models import Backfill, Job, State, Vendor


class VendorFactory(factory.django.DjangoModelFactory):
    """One that cannot be called. The `add_vendor` fixture makes one that can."""

    class Meta:
        model = Vendor

    key = factory.Sequence("vendor{}".format)


class JobFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Job

    vendor = factory.SubFactory(VendorFactory)
    contact_id = factory.Sequence(lambda number: str(number + 1))
    origin = Job.Origin.API
    state = State.QUEUED
    created_at = due_at = factory.LazyFunction(timezone.now)


class BackfillFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Backfill

    vendor = factory.SubFactory(VendorFactory)
    size = 0
    stage = Backfill.Stage.READING
    created_at = factory.LazyFunction(timezone.now)

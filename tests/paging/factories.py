from uuid import uuid4

import factory
from django.utils import timezone

from paging.models import Feed, Run, Source


class SourceFactory(factory.django.DjangoModelFactory):
    """One that cannot be called. The `add_source` fixture makes one that can."""

    class Meta:
        model = Source

    key = factory.Sequence("source{}".format)


class FeedFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Feed

    source = factory.SubFactory(SourceFactory)
    variables = factory.LazyFunction(dict)
    object_type = factory.SelfAttribute("source.object_type")
    fingerprint = factory.LazyFunction(uuid4)


class RunFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Run

    feed = factory.SubFactory(FeedFactory)
    trigger = Run.Trigger.CONSOLE
    started_at = due_at = factory.LazyFunction(timezone.now)
    signature = factory.SelfAttribute("feed.source.signature")

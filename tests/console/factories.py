from uuid import uuid4

import factory
from django.utils import timezone

from console.models import WebhookEvent
from core.models import Alert


class AlertFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Alert

    kind = "test.trouble"
    subject = factory.Sequence(str)
    title = "Something is wrong"
    raised_at = factory.LazyFunction(timezone.now)


class WebhookEventFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = WebhookEvent

    fingerprint = factory.LazyFunction(uuid4)
    kind = WebhookEvent.Kind.CREATION
    contact_ids = factory.Sequence(lambda number: [str(number)])
    occurred_at = received_at = due_at = factory.LazyFunction(timezone.now)

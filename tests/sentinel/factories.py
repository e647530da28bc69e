from datetime import timedelta

import factory
from django.utils import timezone

from sentinel.models import Campaign, SentinelPolicy, WatchedWorkflow


class WatchedWorkflowFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = WatchedWorkflow

    id = factory.Sequence(lambda number: str(1000 + number))


class CampaignFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Campaign

    workflow = factory.SubFactory(WatchedWorkflowFactory)
    name = "Launch"
    threshold = "5000/5m"
    starts_at = factory.LazyFunction(timezone.now)
    ends_at = factory.LazyAttribute(lambda campaign: campaign.starts_at + timedelta(hours=2))


class SentinelPolicyFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = SentinelPolicy

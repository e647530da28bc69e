from datetime import datetime, timedelta

from django.db import transaction

from core.text.rates import Rate
from sentinel.models import Campaign, WatchedWorkflow


def announce(
    *, workflow: WatchedWorkflow, name: str, threshold: Rate, starts_at: datetime, lasts: timedelta
) -> Campaign:
    return workflow.campaigns.create(
        name=name, threshold=threshold, starts_at=starts_at, ends_at=starts_at + lasts
    )


@transaction.atomic
def end_campaigns(*, workflow: WatchedWorkflow, now: datetime) -> None:
    """End those that run and drop those still to come. What ran is kept, to explain its peak."""
    for campaign in workflow.campaigns.filter(ends_at__gt=now):
        if campaign.starts_at > now:
            campaign.delete()
        else:
            campaign.ends_at = now
            campaign.save(update_fields=["ends_at"])

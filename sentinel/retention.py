from datetime import datetime

from django.db.models import Exists, OuterRef
from django.utils import timezone

from core.db import bulk
from sentinel.models import Campaign, MinuteCount, PolledRise, Tick, TurnOff
from sentinel.rules.thresholds import LONGEST_WINDOW


def prune(*, before: datetime) -> int:
    """Delete history older than `before`, and counts that no window can reach any more."""
    out_of_reach = timezone.now() - LONGEST_WINDOW
    old_ticks = Tick.objects.filter(at__lt=out_of_reach)
    # Each meter keeps its newest old tick: windows are counted from it.
    superseded = Exists(old_ticks.filter(meter=OuterRef("meter"), at__gt=OuterRef("at")))
    stale = [
        old_ticks.filter(superseded),
        PolledRise.objects.filter(ended_at__lt=out_of_reach),
        MinuteCount.objects.filter(minute__lt=before),
        Campaign.objects.filter(ends_at__lt=min(before, out_of_reach)),
        TurnOff.objects.filter(requested_at__lt=before).exclude(state=TurnOff.State.PENDING),
    ]
    return sum(bulk.delete(rows) for rows in stale)

"""Deletes history that is past the retention. Each feature keeps what its own promises still need."""

from datetime import datetime, timedelta

from auditlog.models import LogEntry
from axes.models import AccessLog
from django.contrib.sessions.models import Session

import enrichment.retention
import paging.retention
import portal.retention
import sentinel.retention
import suppression.retention
import throttling.retention
from console.models import WebhookEvent
from core.db import bulk
from core.work import leases
from portal.models import Account

FEATURES = (
    throttling.retention,
    suppression.retention,
    enrichment.retention,
    paging.retention,
    sentinel.retention,
    portal.retention,
)
# HubSpot repeats a webhook for one day.
KEEP_EVENTS = timedelta(days=3)
LEASE = timedelta(minutes=50)


def prune(*, now: datetime) -> int:
    """Returns how many rows went: none, if another worker is at it."""
    with leases.holding("prune", lasts=LEASE) as lease:
        if not lease:
            return 0
        before = now - Account.load().retention
        own = (
            WebhookEvent.objects.filter(received_at__lt=now - KEEP_EVENTS, due_at=None),
            LogEntry.objects.filter(timestamp__lt=before),
            AccessLog.objects.filter(attempt_time__lt=before),
            Session.objects.filter(expire_date__lt=now),
        )
        return sum(map(bulk.delete, own)) + sum(feature.prune(before=before) for feature in FEATURES)

"""Notice a bulk edit from its property changes, before the enrollments that it causes."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import transaction

from core.alerts.kinds import Message
from core.text.rates import span_in_words
from sentinel.models import RunningCount, SentinelPolicy
from sentinel.rules.protection import Protection
from sentinel.rules.thresholds import Limit
from sentinel.selectors.workflows import list_url, name_some, workflows_at_risk
from sentinel.services import bursts

# After an outage HubSpot redelivers hours of ordinary changes at once. That is no bulk edit.
TOO_LATE = timedelta(minutes=15)


class PropertyChange(NamedTuple):
    name: str
    source: str
    occurred_at: datetime


@transaction.atomic
def note_changes(*, changes: Sequence[PropertyChange], now: datetime) -> None:
    """Count changes to trigger properties, and alert once for each burst."""
    recent = [change for change in changes if now - change.occurred_at <= TOO_LATE]
    at_risk = workflows_at_risk(properties={change.name for change in recent}) if recent else []
    if not at_risk or not (threshold := SentinelPolicy.load().property_changes):
        return
    triggers = {name for workflow in at_risk for name in workflow.trigger_properties}
    arrivals = Counter(change.name for change in recent if change.name in triggers)
    limits = dict.fromkeys(arrivals, Limit(threshold))

    def describe(name: str) -> Message:
        sources = Counter(change.source or "unknown" for change in recent if change.name == name)
        workflows = [
            f"{workflow} ({Protection(workflow.protection).label.lower()})"
            for workflow in at_risk
            if name in workflow.trigger_properties
        ]
        return Message(
            title=f"Early warning: “{name}” is being changed in bulk",
            detail=f"More than {threshold.count:,} changes in {span_in_words(threshold.window)}. "
            f"Change source: {name_some([source for source, _ in sources.most_common()])}. "
            f"Workflows at risk: {name_some(workflows)}.",
            link=list_url(),
        )

    bursts.count(
        kind=RunningCount.Kind.PROPERTY, arrivals=arrivals, limits=limits, describe=describe, now=now
    )

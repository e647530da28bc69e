"""What the release loop must know before it lets a held contact go."""

from django.db.models import Q

from sentinel.models import Incident, SentinelPolicy, TurnOff, WatchedWorkflow
from sentinel.models.counts import ACCOUNT
from sentinel.rules.thresholds import OnBreach


def workflows_turned_off() -> set[str]:
    """Workflows that are off, or about to be. HubSpot would skip the email of a contact released now."""
    turning_off = TurnOff.objects.filter(state=TurnOff.State.PENDING).values("workflow")
    off = WatchedWorkflow.objects.filter(Q(is_enabled=False) | Q(pk__in=turning_off))
    return set(off.values_list("pk", flat=True))


def holding_incidents() -> dict[str, int]:
    """The live incident that holds each workflow id or gate key. A workflow's own comes first."""
    live = Incident.objects.filter(closed_at=None).exclude(workflow__on_breach=OnBreach.ALERT)
    holding = {key or ACCOUNT: pk for key, pk in live.values_list("workflow", "pk")}
    account_wide = holding.pop(ACCOUNT, None)
    if account_wide and (policy := SentinelPolicy.load()).threshold and policy.on_breach == OnBreach.HOLD:
        return dict.fromkeys(WatchedWorkflow.objects.values_list("pk", flat=True), account_wide) | holding
    return holding

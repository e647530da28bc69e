"""What there is for background work to do."""

from django.utils import timezone

from portal.client import is_connected
from portal.models import Account
from sentinel.models import RunningCount, SentinelPolicy, TurnOff
from sentinel.rules.polling import is_due, shortest_interval


def is_poll_due() -> bool:
    if not is_connected():
        return False
    policy, now = SentinelPolicy.load(), timezone.now()
    return is_due(last=policy.polled_at, interval=policy.poll_interval, now=now) and is_due(
        last=policy.polled_at, interval=shortest_interval(Account.load().api_limit), now=now
    )


def turn_off_ids() -> list[int]:
    pending = TurnOff.objects.filter(state=TurnOff.State.PENDING)
    return list(pending.order_by("pk").values_list("pk", flat=True))


def burst_ids() -> list[int]:
    return list(RunningCount.objects.filter(is_alerting=True).values_list("pk", flat=True))

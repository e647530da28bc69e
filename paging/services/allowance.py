"""Keeps a source's hourly and daily limits in PostgreSQL: Redis forgets them when it is emptied."""

from datetime import datetime, timedelta

from django.utils import timezone

from core.connections.response_rules import Outcome
from core.text.rates import Rate
from paging.models import CountedCall, Source
from paging.rules.digests import digest
from paging.rules.pages import Page
from paging.services.reading import FailedFetch, Reader

SHORTEST_WINDOW = timedelta(hours=1)  # Overrunning a shorter one costs only a pause.
MARGIN = timedelta(minutes=1)  # A call is counted before it is made, and the source's clock is not ours.


def long_limits(source: Source) -> list[Rate]:
    return [rate for rate in source.limits if rate.window >= SHORTEST_WINDOW]


def take(*, source: Source, now: datetime) -> CountedCall | FailedFetch | None:
    """Count a call that is about to be made, or say how long it must wait. None if none is counted.

    Call it outside a transaction. The row is committed before the others are counted, so of two callers who
    want the last place, at least one sees the other.
    """
    if not (limits := long_limits(source)):
        return None
    account = digest(source.base_url, source.client_id or source.pk)
    calls = CountedCall.objects.filter(account=account)
    calls.filter(
        made_at__lt=now - max(timedelta(days=1), *(rate.window for rate in limits)) - MARGIN
    ).delete()
    call = calls.create(account=account, made_at=now)
    newest_first = calls.exclude(pk=call.pk).order_by("-made_at").values_list("made_at", flat=True)
    for rate in limits:
        for made_at in newest_first[rate.count - 1 : rate.count]:
            if (wait := made_at + rate.window + MARGIN - now) > timedelta(0):
                call.delete()
                return FailedFetch(Outcome.QUOTA, f"Its limit is {rate.in_words}.", wait.total_seconds())
    return call


def settle(call: CountedCall | None, result: Page | FailedFetch | None) -> None:
    """Give back a call that was never made."""
    if call and (result is None or (isinstance(result, FailedFetch) and result.was_held_back)):
        call.delete()


def next_page(reader: Reader, source: Source) -> Page | FailedFetch | None:
    """For a caller that may use the database and wait for the answer."""
    call = take(source=source, now=timezone.now())
    if isinstance(call, FailedFetch):
        return call
    result = reader.next_page()
    settle(call, result)
    return result

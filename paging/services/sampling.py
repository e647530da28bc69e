"""Some of a source's records, to point at."""

from copy import copy
from typing import Any

from core.connections.client import Client
from paging.models import Feed, Source
from paging.rules.pages import Cursor, Page
from paging.services import allowance, erased, runs
from paging.services.reading import FailedFetch, Reader


def sample(*, source: Source) -> list[Any]:
    """The first page. Raises CannotStart."""
    page = first_page(_feed(source))
    return Client(source).redact_json(page.records)


def first_page(feed: Feed) -> Page:
    """Ignores the watermark, so that there are rows to show. Raises CannotStart."""
    reader = Reader(feed.source, feed.variables, since=feed.source.initial_since, cursor=Cursor())
    page = allowance.next_page(reader, feed.source)
    assert page, "A new reader has a page to ask for."
    if isinstance(page, FailedFetch):
        raise runs.CannotStart(f"The first page could not be read. {page.reason}")
    return page


def without_erased(*, source: Source, records: list[Any]) -> list[Any]:
    if not records:
        return []
    unfiltered = copy(source)
    unfiltered.keep = ""  # A record that is filtered out is never looked up, and the sample shows it.
    drafted = erased.draft_rows(_feed(unfiltered), records)
    return [record for _, record in drafted if record is not None]


def _feed(source: Source) -> Feed:
    """For the source's own variables or, where workflows pass them, for some that it has run with."""
    has_own = all(map(source.variables.get, source.variable_names))
    last = None if has_own else source.feeds.order_by("pk").last()
    return runs.feed_for(source=source, given=last.variables if last else {})

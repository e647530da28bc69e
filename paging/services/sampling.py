"""Some of a source's records, to point at."""

from copy import copy
from typing import Any

from core.connections.client import Client
from paging.models import Feed, Source
from paging.rules.pages import Cursor, Page
from paging.services import allowance, erased, runs
from paging.services.reading import FailedFetch, Reader
from portal.picker.keeping import MAX_RECORDS

MAX_PAGES = 3


def sample(*, source: Source) -> list[Any]:
    """The first page, and a few more if pages are small. Raises CannotStart."""
    feed = usual_feed(source)
    page = first_page(feed)
    records = list(page.records)
    while len(records) < MAX_RECORDS and page.cursor.pages < MAX_PAGES and not page.cursor.is_last:
        following = Reader(source, feed.variables, since=source.initial_since, cursor=page.cursor).fetch()
        if isinstance(following, FailedFetch):
            break
        page = following
        records += page.records
    return Client(source).redact_json(records[:MAX_RECORDS])


def first_page(feed: Feed) -> Page:
    """Ignores the watermark, so that there are rows to show. Raises CannotStart."""
    reader = Reader(feed.source, feed.variables, since=feed.source.initial_since, cursor=Cursor())
    page = allowance.next_page(reader, feed.source)
    assert page, "A new reader has a page to ask for."
    if isinstance(page, FailedFetch):
        raise runs.CannotStart(f"The first page could not be read. {page.reason}")
    return page


def without_erased(*, source: Source, records: list[Any]) -> list[Any]:
    """Raises CannotStart."""
    unfiltered = copy(source)
    unfiltered.keep = ""  # A record that is filtered out is never looked up, and the sample shows it.
    drafted = erased.draft_rows(usual_feed(unfiltered), records)
    return [record for _, record in drafted if record is not None]


def usual_feed(source: Source) -> Feed:
    """For the source's own variables or, where workflows pass them, for some that it has run with."""
    has_own = not source.pk or all(map(source.variables.get, source.variable_names))
    last = None if has_own else source.feeds.order_by("pk").last()
    return runs.feed_for(source=source, given=last.variables if last else {})

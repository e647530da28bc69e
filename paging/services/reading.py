"""Fetches a source's pages in order. Nothing here touches the database."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from http import HTTPStatus

import httpx

from core.connections.client import Client, Request
from core.connections.request_templates import TemplateError
from core.connections.response_rules import Outcome
from paging.models import Source
from paging.rules import pages
from paging.rules.pages import Cursor, ListingBroken, ListingShifted, Page
from paging.rules.variables import SINCE, format_since

PATIENCE_SECONDS = 2  # A longer wait for the rate limit is spent without a thread.


@dataclass(frozen=True)
class FailedFetch:
    """Why no page came."""

    outcome: Outcome
    reason: str
    wait: float = 0


def first_request(source: Source, variables: Mapping[str, str], *, since: datetime | None) -> Request:
    """Raises TemplateError."""
    values = {**variables, SINCE: format_since(since, source.since_format)}
    return Client(source).build(source.request, values, may_be_blank=[SINCE])


class Reader:
    """Goes on from `cursor`. Calls queued on one thread fetch page after page with no pause between."""

    def __init__(
        self, source: Source, variables: Mapping[str, str], *, since: datetime | None, cursor: Cursor
    ) -> None:
        self.is_stopped = False
        self._source = source
        self._client = Client(source)
        self._variables = variables
        self._since = since
        self._cursor = cursor

    def next_page(self) -> Page | FailedFetch | None:
        """None after the last page or a failure, and once `is_stopped` is set."""
        if self.is_stopped:
            return None
        result = self.fetch()
        if isinstance(result, Page):
            self._cursor = result.cursor
        if (
            isinstance(result, FailedFetch)
            or result.cursor.is_last
            or self._cursor.pages >= self._source.max_pages
        ):
            self.is_stopped = True
        return result

    def fetch(self) -> Page | FailedFetch:
        try:
            request = self._request()
            answer = self._client.call(request, patience=PATIENCE_SECONDS)
            is_not_found = answer.reply and answer.reply.status == HTTPStatus.NOT_FOUND
            if is_not_found and (last := pages.past_the_end(self._source.paging, self._cursor)):
                return last
            if answer.outcome is not Outcome.OK or answer.reply is None:
                return FailedFetch(answer.outcome, answer.reason or "A rule refused the answer.", answer.wait)
            page = pages.turn_page(
                paging=self._source.paging,
                records_path=self._source.records,
                cursor=self._cursor,
                body=answer.body,
                url=request.url,
                link=answer.reply.headers.get("link", ""),
            )
        except ListingShifted as shift:
            return FailedFetch(Outcome.RESTART, str(shift))
        except (TemplateError, ListingBroken) as error:
            return FailedFetch(Outcome.FAIL, self._client.redact(str(error)))
        return self._without_key(page)

    def _request(self) -> Request:
        request = first_request(self._source, self._variables, since=self._since)
        if self._source.paging.follows_urls and self._cursor.position:
            return replace(request, url=self._cursor.position, query={})
        return replace(request, query=request.query | pages.position_query(self._source.paging, self._cursor))

    def _without_key(self, page: Page) -> Page:
        """A next URL may repeat the key from our query, and the position is stored unencrypted."""
        auth, position = self._source.auth, page.cursor.position
        if not (auth.type == "query" and self._source.paging.follows_urls and position):
            return page
        return page.leading_to(str(httpx.URL(position).copy_remove_param(auth.name)))

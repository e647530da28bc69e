"""Fetches a source's pages in order. Nothing here touches the database."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from http import HTTPStatus
from typing import Any

from core.connections.client import Client, Request
from core.connections.request_templates import TemplateError
from core.connections.response_rules import Outcome
from paging.models import Source
from paging.rules import pages
from paging.rules.pages import Cursor, ListingBroken, ListingShifted, Page
from paging.rules.variables import EARLIEST, SINCE, format_since

PATIENCE_SECONDS = 2  # A longer wait for the rate limit is spent without a thread.


@dataclass(frozen=True)
class FailedFetch:
    """Why no page came."""

    outcome: Outcome
    reason: str
    wait: float = 0
    may_have_landed: bool = False
    was_held_back: bool = False  # By our own rate limits, so the source saw no call.


def first_request(source: Source, variables: Mapping[str, str], *, since: datetime | None) -> Request:
    """Raises TemplateError."""
    values = {**variables, SINCE: format_since(since, source.since_format)}
    earliest = {SINCE: format_since(EARLIEST, source.since_format)}
    return Client(source).build(source.request, values, may_be_blank=[SINCE], stand_ins=earliest)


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
        self._identity_path = source.identity_path if source.pk else "@"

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
                reason = answer.reason or "A rule refused the answer."
                was_held_back = answer.outcome is Outcome.RATE_LIMITED and answer.reply is None
                return FailedFetch(answer.outcome, reason, answer.wait, answer.may_have_landed, was_held_back)
            return pages.turn_page(
                paging=self._source.paging,
                records_path=self._source.records,
                cursor=self._cursor,
                body=answer.body,
                url=request.url,
                headers=answer.reply.headers,
                asked=request.query | (request.body if isinstance(request.body, dict) else {}),
                identity_path=self._identity_path,
                key_param=self._source.auth.name if self._source.auth.type == "query" else "",
            )
        except ListingShifted as shift:
            return FailedFetch(Outcome.RESTART, str(shift))
        except (TemplateError, ListingBroken) as error:
            return FailedFetch(Outcome.FAIL, self._client.redact(str(error)))

    def _request(self) -> Request:
        request, paging = first_request(self._source, self._variables, since=self._since), self._source.paging
        if paging.follows_urls and self._cursor.position:
            return replace(request, url=self._cursor.position, query={})
        if (position := pages.position_value(paging, self._cursor)) is None:
            return request
        if paging.send_in == "body":
            return replace(request, body=_with_value(request.body, paging.param.split("."), position))
        if paging.send_in == "header":
            others = {
                name: text for name, text in request.headers.items() if name.lower() != paging.param.lower()
            }
            return replace(request, headers=others | {paging.param: str(position)})
        return replace(request, query=request.query | {paging.param: str(position)})


def _with_value(node: Any, names: list[str], value: Any) -> Any:
    if not names:
        return value
    if not isinstance(node, dict | None):
        raise TemplateError(f"The request's body has no object that could hold {names[0]}.")
    return {**(node or {}), names[0]: _with_value((node or {}).get(names[0]), names[1:], value)}

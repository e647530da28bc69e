"""Finds out how an API signs in and pages, by asking it. Nothing is stored."""

import time
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from core.connections import paths, samples
from core.connections.client import EXCERPT_LENGTH, Answer, Client, Request
from core.connections.credentials import Auth
from core.connections.http import Reply
from core.connections.response_rules import Outcome
from paging.models import Source
from paging.rules import pages, proposals
from paging.rules.advice import what_to_try
from paging.rules.digests import digest
from paging.rules.pages import Cursor, ListingBroken, Page
from paging.rules.signs import Sign, signs_of_more
from paging.rules.styles import Paging
from paging.services import erased, runs, sampling
from paging.services.reading import PATIENCE_SECONDS, FailedFetch, Reader, first_request

MAX_CALLS = 25
MAX_SECONDS = 20  # Someone is waiting for the page.


class NotConnected(Exception):
    def __init__(self, said: str, advice: str) -> None:
        super().__init__(said)
        self.advice = advice


class _Stopped(Exception):
    """No more may be tried for the moment."""


@dataclass
class Findings:
    """`paging` is None when the operator has to be asked, and `doubt` then says why. Holds no record."""

    auth: Auth
    records: str
    lists: list[str]
    ids: list[str]
    cursors: list[str]  # The fields around the records, of which one may lead to the next page.
    headers: list[str]  # Likewise, by name.
    first_page: int
    second_page: int | None = None
    paging: Paging | None = None
    doubt: str = ""
    tried: list[str] = field(default_factory=list)


def explore(
    *, source: Source, sign_ins: Sequence[Auth], records: str = "", told: Mapping[str, Any]
) -> Findings:
    """`source` need not be saved. `records` and `told`, which is a paging table, are the operator's word.

    Raises NotConnected.
    """
    try:
        variables = sampling.usual_feed(source).variables
    except runs.CannotStart as error:
        raise NotConnected(str(error), "Fill it in under Variables.") from error
    return _Explorer(copy(source), variables).explore(sign_ins, records, told)


class _Proof(NamedTuple):
    paging: Paging
    first_page: int  # Its number of records.
    second_page: int


@dataclass(frozen=True)
class _First:
    """A first page, as it came."""

    source: Source
    request: Request
    reply: Reply

    @property
    def records(self) -> list[Any]:
        found = paths.pick(self.source.records, self.reply.body)
        return found if isinstance(found, list) else []

    @property
    def asked(self) -> dict[str, Any]:
        return self.request.query | (self.request.body if isinstance(self.request.body, dict) else {})

    @property
    def signs(self) -> list[Sign]:
        body, headers = self.reply.body, self.reply.headers
        return signs_of_more(body=body, rows=len(self.records), headers=headers, asked=self.asked)

    @property
    def last_id(self) -> str:
        return f"{self.source.records}[-1].{self.source.record_id}" if self.source.record_id else ""

    def guesses(self, told: Mapping[str, Any]) -> list[Paging]:
        seen: dict[str, Any] = {"body": self.reply.body, "signs": self.signs, "last_id": self.last_id}
        return proposals.pagings(**seen, asked=self.asked, has_body=self.request.method != "GET", told=told)


class _Explorer:
    def __init__(self, source: Source, variables: Mapping[str, str]) -> None:
        self.source, self.variables = source, variables
        self.calls, self.stop_at = 0, time.monotonic() + MAX_SECONDS
        self.tried: list[str] = []

    def explore(self, sign_ins: Sequence[Auth], records: str, told: Mapping[str, Any]) -> Findings:
        source, first = self.source, self._sign_in(sign_ins)
        body = Client(source).redact_json(erased.mentioned_in(first.reply.body).blank(first.reply.body))
        lists = proposals.record_lists(body)
        source.records = records if records in lists or source.pk else next(iter(lists), "")
        if not source.records or not first.records:
            raise NotConnected(
                f"The answer holds no records: {self._quoted(body)}",
                "Give an address that lists at least one record, so that there is something to point at.",
            )
        ids = proposals.record_ids(first.records, list_path=source.records)
        source.record_id = source.record_id if source.pk else next(iter(ids), "")
        around = samples.fields_of([body] if isinstance(body, dict) else [])
        cursors = [*(path for path in around if "[" not in path), *filter(None, [first.last_id])]
        headers = [name for name in first.reply.headers if name.startswith("x-") or "next" in name]
        found = Findings(
            source.auth, source.records, lists, ids, cursors, headers, len(first.records), tried=self.tried
        )
        try:
            self._find_paging(first, found, told)
        except _Stopped as stop:
            found.doubt = str(stop)
        return found

    def _sign_in(self, sign_ins: Sequence[Auth]) -> _First:
        refusals = []
        for self.source.auth in sign_ins:
            request, answer = self._ask(self.source)
            if answer.outcome is Outcome.OK and answer.reply:
                return _First(self.source, request, answer.reply)
            refusals.append(answer)
            if answer.outcome is not Outcome.AUTH:
                break
        telling = refusals[0] if refusals[-1].outcome is Outcome.AUTH else refusals[-1]
        raise NotConnected(self._quoted(telling.reason), what_to_try(telling))

    def _find_paging(self, first: _First, found: Findings, told: Mapping[str, Any]) -> None:
        if told.get("style") == "none":
            found.paging = Paging(style="none")
            return
        # A short list shows how it will page once it has grown, if it can be asked for in halves.
        tried_on = first if first.signs else self._halved(first) or first
        if proof := self._prove_any(tried_on, told):
            found.paging, found.first_page, found.second_page = proof
        elif told:
            found.doubt = "That did not lead to a second page."
        elif first.signs:
            found.doubt = f"The first page suggests more: {first.signs[0]}."
        elif len(first.records) % 10 == 0 or len(first.records) % 25 == 0:
            found.doubt = f"Exactly {len(first.records):,} records came, which looks like a full page."
        else:
            found.paging = Paging()

    def _halved(self, first: _First) -> _First | None:
        own = [name for name in proposals.SIZE_PARAMS if name in first.request.query]
        half = len(first.records) // 2
        for name in (own or proposals.SIZE_PARAMS) if half else ():
            self._spend()
            source = copy(self.source)
            source.request = replace(source.request, query=source.request.query | {name: half})
            request, answer = self._ask(source)
            if answer.outcome is Outcome.RATE_LIMITED:
                raise _Stopped(f"{answer.reason} {what_to_try(answer)}")
            if answer.reply and len((smaller := _First(source, request, answer.reply)).records) == half:
                return smaller
        return None

    def _prove_any(self, first: _First, told: Mapping[str, Any]) -> _Proof | None:
        kinds = {sign.kind for sign in first.signs}
        for guess in first.guesses(told):
            proof = self._prove(first, guess)
            if proof and proof.second_page:
                return proof
            if not proof:
                continue
            # A wrong parameter, such as an `after` that takes a date, can give an empty page two as well.
            if kinds <= {"hint", "pointer"}:
                if halved := self._halved(first):
                    if (retried := self._prove(halved, proof.paging)) and retried.second_page:
                        return retried
                elif told or guess.follows_urls or "pointer" not in kinds:
                    return proof
            self._note(guess, "Page two was empty.")
        return None

    def _prove(self, first: _First, paging: Paging) -> _Proof | None:
        second = self._second_page(first, paging)
        if second is None:
            return None
        proof = _Proof(paging, len(first.records), len(second.records))
        if not paging.is_numbered:
            return proof
        # Counted from the wrong number, page two looks fine, and every run would miss the first page.
        again = self._fetch(first, paging, Cursor())
        if again and self._identities(again.records) == self._identities(first.records):
            return proof
        if paging.start is None:
            return self._prove(first, replace(paging, start=0 if paging.style == "page" else 1))
        self._note(paging, "Its first page was another.")
        return None

    def _second_page(self, first: _First, paging: Paging) -> Page | None:
        try:
            cursor = pages.turn_page(
                paging=paging,
                records_path=first.source.records,
                cursor=Cursor(),
                body=first.reply.body,
                url=first.request.url,
                headers=first.reply.headers,
                key_param=first.source.auth.name if first.source.auth.type == "query" else "",
            ).cursor
        except ListingBroken as error:
            self._note(paging, str(error))
            return None
        second = None if cursor.is_last else self._fetch(first, paging, cursor)
        if second and self._identities(second.records) & self._identities(first.records):
            self._note(paging, "Records of the first page came again.")
            return None
        return second

    def _fetch(self, first: _First, paging: Paging, cursor: Cursor) -> Page | None:
        self._spend()
        source = copy(first.source)
        source.paging = paging
        page = Reader(source, self.variables, since=source.initial_since, cursor=cursor).fetch()
        if not isinstance(page, FailedFetch):
            return page
        # What a busy API did not answer is not disproved.
        if page.outcome in (Outcome.RATE_LIMITED, Outcome.QUOTA):
            raise _Stopped(f"{self._quoted(page.reason)} Try again in {max(page.wait, 1):.0f} s.")
        self._note(paging, page.reason)
        return None

    def _ask(self, source: Source) -> tuple[Request, Answer]:
        request = first_request(source, self.variables, since=source.initial_since)
        return request, Client(source).call(request, patience=PATIENCE_SECONDS)

    def _spend(self) -> None:
        self.calls += 1
        if self.calls > MAX_CALLS or time.monotonic() > self.stop_at:
            raise _Stopped("None of the likeliest ways led to a second page.")

    def _identities(self, records: Sequence[Any]) -> set[Any]:
        return {digest(paths.pick(self.source.record_id or "@", record) or record) for record in records}

    def _note(self, paging: Paging, why: str) -> None:
        self.tried.append(self._quoted(f"{paging.param or paging.next or paging.style}: {why}"))

    def _quoted(self, said: Any) -> str:
        said = erased.mentioned_in(said).blank(said)
        text = said if isinstance(said, str) else msgspec.json.encode(said).decode()
        return Client(self.source).redact(text)[: EXCERPT_LENGTH + 50]

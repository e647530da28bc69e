"""What all paged sources share: rows, page tokens, access tokens and ways to go wrong."""

import base64
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from secrets import token_hex
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qsl

from sandbox.service import Service
from sandbox.sources.rows import Rows
from sandbox.wire import Json, Refused, Reply, Request, json_reply
from sandbox.world import World

DEFAULT_KEY = "1042"
TOKEN_PATH = "/oauth/token"


@dataclass
class Quirks:
    """Pages are numbered from 1."""

    largest_page: int = 1000  # A larger request is capped silently.
    empty_page: int | None = None
    gap: int = 1  # How many are empty from there.
    short_page: int | None = None
    empty_last_page: bool = False
    # Every page names a next one. Past the end it is empty, and names itself or yet another.
    endless: Literal["same", "new"] | None = None
    loop_at_page: int | None = None  # This page's token leads back to itself.
    stop_at_page: int | None = None  # This page claims to be the last, short of the total.
    newest_first: bool = False
    token_lifetime: float = math.inf


class Position(NamedTuple):
    offset: int = 0
    page: int = 1


class Page(NamedTuple):
    rows: list[Json]
    total: int
    token: str | None  # None on the last page.


class Source(Service):
    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.api_key = f"sandbox-{self.prefix.strip('/')}-key"  # Also the OAuth client secret.
        self.client_id = "sandbox-client-id"
        self.access_token_lifetime = 3600
        self.quirks = Quirks()
        self.lists: dict[str, Rows] = {DEFAULT_KEY: Rows()}  # By event, webinar or table.
        self._page_tokens: dict[str, tuple[Position, float]] = {}
        self._tokens_by_position: dict[Position, str] = {}
        self._access_tokens: dict[str, float] = {}

    @property
    def rows(self) -> Rows:
        return self.lists[DEFAULT_KEY]

    def fill(self, count: int, key: str = DEFAULT_KEY, **details: Any) -> Rows:
        self.lists[key] = Rows(count, **details)
        return self.lists[key]

    def expire_page_tokens(self) -> None:
        self._page_tokens.clear()
        self._tokens_by_position.clear()

    def expire_access_tokens(self) -> None:
        self._access_tokens.clear()

    def dead_token(self) -> Reply:
        return self.error(410, "cursor_expired")

    def authenticate(self, request: Request) -> None:
        self.require(request.headers.get("Authorization") == f"Bearer {self.api_key}")

    def require(self, is_authentic: bool) -> None:
        if not is_authentic:
            raise Refused(self.error(401, "Invalid credentials"))

    def require_access_token(self, request: Request) -> None:
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        self.require(request.path == TOKEN_PATH or self._access_tokens.get(token, 0) > request.at)

    def has_basic_auth(self, request: Request, user: str, password: str) -> bool:
        expected = base64.b64encode(f"{user}:{password}".encode()).decode()
        return request.headers.get("Authorization") == f"Basic {expected}"

    def grant(self, request: Request, *, in_body_too: bool, **expected: str) -> Reply:
        """Answer an OAuth token request whose form must hold the `expected` values."""
        form = dict(parse_qsl(request.body.decode()))
        in_body = (form.get("client_id"), form.get("client_secret")) == (self.client_id, self.api_key)
        in_header = self.has_basic_auth(request, self.client_id, self.api_key)
        if not (in_header or (in_body and in_body_too)):
            return json_reply({"error": "invalid_client"}, 401)
        if not expected.items() <= form.items():
            return json_reply({"error": "invalid_request"}, 400)
        token, lifetime = token_hex(12), self.access_token_lifetime
        self._access_tokens[token] = request.at + lifetime
        return json_reply({"access_token": token, "token_type": "bearer", "expires_in": lifetime})

    def position(self, token: str | None) -> Position:
        if not token:
            return Position()
        position, issued_at = self._page_tokens.get(token, (None, 0))
        if position is None or time.time() - issued_at > self.quirks.token_lifetime:
            raise Refused(self.dead_token())
        return position

    def page(self, key: str, position: Position, size: int, since: str | None = None) -> Page:
        numbers, quirks = self._listed(key, since), self.quirks
        size = min(size, quirks.largest_page)
        if quirks.empty_page and 0 <= position.page - quirks.empty_page < quirks.gap:
            size = 0
        elif position.page == quirks.short_page:
            size = math.ceil(size / 3)
        chosen = numbers[position.offset : position.offset + size]
        following = Position(position.offset + len(chosen), position.page + 1)
        has_more = following.offset < len(numbers) or (quirks.empty_last_page and bool(chosen))
        token = None
        if quirks.endless:
            token = self._issue(following if chosen or quirks.endless == "new" else position)
        elif has_more and position.page != quirks.stop_at_page:
            token = self._issue(position if position.page == quirks.loop_at_page else following)
        return Page([self.lists[key][number] for number in chosen], len(numbers), token)

    def offset_after(self, key: str, number: int, since: str | None) -> int:
        return self._listed(key, since).index(number) + 1

    def _listed(self, key: str, since: str | None) -> Sequence[int]:
        if key not in self.lists:
            raise Refused(self.error(404, f"{key} was not found"))
        numbers = self.lists[key].changed_since(_moment(since))
        return numbers[::-1] if self.quirks.newest_first else numbers

    def _issue(self, position: Position) -> str:
        # The punctuation catches a client that does not encode the token.
        token = self._tokens_by_position.setdefault(position, f"{token_hex(6)}/+=")
        self._page_tokens[token] = (position, time.time())
        return token


def _moment(since: str | None) -> float:
    if since is None:
        return 0
    return float(since) if since.isdecimal() else datetime.fromisoformat(since).timestamp()

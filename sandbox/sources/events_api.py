"""A home-grown registrations API that can page and authenticate in every common way."""

import re
from secrets import token_hex
from typing import Literal
from urllib.parse import urlencode

from sandbox.sources.base import TOKEN_PATH, Page, Position, Source
from sandbox.wire import Json, Refused, Reply, Request, iso, json_reply
from sandbox.world import World

Style = Literal[
    "token",
    "last_id",
    "url",
    "link_header",
    "page",
    "offset",
    "none",
    "body",
    "header",
    "scroll",
    "page_info",
    "continuation",
    "total_pages",
    "opaque_offset",
    "records_url",
    "count",
]
Auth = Literal["bearer", "header", "query", "basic", "oauth2"]

FILTER = re.compile(r"event eq '(\w+)'(?: and changed gt '([^']+)')?")
TOKEN_PARAMS = {"page_info": "after", "continuation": "continuationToken", "opaque_offset": "offset"}


class EventsApi(Source):
    """`GET /events/ID/registrants?limit=&since=` answers `items`, and by default `total` and `has_more`.

    | Style         | Send                      | The answer also holds                          |
    |---------------|---------------------------|------------------------------------------------|
    | token         | `cursor`                  | `next`, a token                                |
    | last_id       | `starting_after`          |                                                |
    | url           | the next URL              | `next`, a URL                                  |
    | link_header   | the URL in `Link`         | (it is a bare array)                           |
    | page          | `page`, from `first_page` |                                                |
    | offset        | `offset`, from 0          |                                                |
    | body          | a POST with `page.cursor` | `next`, a token                                |
    | header        | the header `X-Cursor`     | only the header `X-Next-Cursor`                |
    | scroll        | `scroll_id`               | only `scroll_id`, the same on every page       |
    | page_info     | `after`                   | only `page_info`: has_next_page, end_cursor    |
    | continuation  | `continuationToken`       | only `meta.continuationToken`                  |
    | total_pages   | `page`                    | only `result_info`: page, total_pages          |
    | opaque_offset | `offset`                  | only `offset`, a token                         |
    | records_url   | the next URL              | only `nextRecordsUrl`, a relative URL          |
    | count         | `offset`, from 0          | only `count`, of all rows                      |

    A `filter` such as `event eq '7' and changed gt 'TIME'` on `/registrants` picks the event and the time.
    Without one, that lists every event.

    The key goes in `Authorization: Bearer`, `X-Api-Key`, `?api_key=`, Basic auth (as the
    password of `client_id`, or as the user name), or to `/oauth/token` as the client secret.
    """

    prefix = "/events-api"

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.limits = [(50, 1)]
        self.style: Style = "token"
        self.auth: Auth = "bearer"
        self.first_page = 1
        self.last_token: str | None = None  # Some APIs end with "".
        self.next_url_base = self.url  # `prefix` makes it relative; see also `foreign_url`.
        self.states_totals = True  # `total` and `has_more`.
        self._scrolls: dict[str, Position] = {}
        self.route("POST", TOKEN_PATH, self._grant)
        self.route("GET", "/registrants", self._search)
        self.route("POST", "/events/{id}/registrants", self._list)
        self.route("GET", "/events/{id}/registrants", self._list)

    @property
    def foreign_url(self) -> str:
        """Another origin that still leads here, so that the log shows if it was followed."""
        return self.url.replace("127.0.0.1", "localhost")

    def authenticate(self, request: Request) -> None:
        match self.auth:
            case "bearer":
                super().authenticate(request)
            case "header":
                self.require(request.headers.get("X-Api-Key") == self.api_key)
            case "query":
                self.require(request.query.get("api_key") == self.api_key)
            case "basic":
                as_password = self.has_basic_auth(request, self.client_id, self.api_key)
                self.require(as_password or self.has_basic_auth(request, self.api_key, ""))
            case "oauth2":
                self.require_access_token(request)

    def _grant(self, request: Request) -> Reply:
        return self.grant(request, in_body_too=True, grant_type="client_credentials")

    def _search(self, request: Request) -> Reply:
        if "filter" not in request.query:
            everyone = [rows[number] for rows in self.lists.values() for number in range(rows.count)]
            return json_reply({"items": everyone})
        if not (wanted := FILTER.fullmatch(request.query["filter"])):
            return self.error(400, "The filter is not valid")
        return self._list(request, wanted[1], wanted[2])

    def _list(self, request: Request, event_id: str, since: str | None = None) -> Reply:
        if (request.method == "POST") != (self.style == "body"):
            return self.error(405, f"{request.method} is not allowed")
        query = request.query
        size = min(int(query.get("limit", 100)), self.quirks.largest_page)
        position = self._position(request, event_id, size)
        page = self.page(event_id, position, size, since or query.get("since"))
        items = [row | {"updated_at": iso(row["updated_at"])} for row in page.rows]
        if self.style == "link_header":
            url = self._next_url(request, page)
            return json_reply(items, headers={"Link": f'<{url}>; rel="next"'} if url else {})
        if self.style == "header":
            return json_reply({"items": items}, headers={"X-Next-Cursor": page.token} if page.token else {})
        return json_reply({"items": items} | self._envelope(request, page, position, size))

    def _envelope(self, request: Request, page: Page, position: Position, size: int) -> Json:
        token, has_more = page.token, position.offset + len(page.rows) < page.total
        match self.style:
            case "scroll":
                scroll_id = request.query.get("scroll_id") or token_hex(6)
                self._scrolls[scroll_id] = Position(position.offset + len(page.rows), position.page + 1)
                return {"scroll_id": scroll_id}
            case "page_info":
                return {"page_info": {"has_next_page": has_more, "end_cursor": token}}
            case "continuation":
                return {"meta": {"continuationToken": token}}
            case "total_pages":
                return {"result_info": {"page": position.page, "total_pages": -(-page.total // size)}}
            case "opaque_offset":
                return {"offset": token} if token else {}
            case "records_url":
                url = self._next_url(request, page)
                return {"nextRecordsUrl": url.removeprefix(self.world.url)} if url else {}
            case "count":
                return {"count": page.total}
        envelope: Json = {"total": page.total, "has_more": token is not None} if self.states_totals else {}
        if self.style in ("token", "url", "body"):
            pointer = self._next_url(request, page) if self.style == "url" else token
            envelope["next"] = pointer or self.last_token
        return envelope

    def _position(self, request: Request, event_id: str, size: int) -> Position:
        query = request.query
        match self.style:
            case "page" | "total_pages":
                offset = (int(query.get("page", self.first_page)) - self.first_page) * size
            case "offset" | "count":
                offset = int(query.get("offset", 0))
            case "body":
                return self.position((request.json if request.body else {}).get("page", {}).get("cursor"))
            case "header":
                return self.position(request.headers.get("X-Cursor"))
            case "scroll" if "scroll_id" in query:
                if query["scroll_id"] not in self._scrolls:
                    raise Refused(self.dead_token())
                return self._scrolls[query["scroll_id"]]
            case "last_id" if "starting_after" in query:
                number = int(query["starting_after"].removeprefix("r"))
                offset = self.offset_after(event_id, number, query.get("since"))
            case _:
                return self.position(query.get(TOKEN_PARAMS.get(self.style, "cursor")))
        if offset < 0:
            raise ValueError("There is no such page")
        return Position(offset, -(-offset // size) + 1)

    def _next_url(self, request: Request, page: Page) -> str | None:
        if page.token is None:
            return None
        query = {name: value for name, value in request.query.items() if name != "api_key"}
        return f"{self.next_url_base}{request.path}?{urlencode(query | {'cursor': page.token})}"

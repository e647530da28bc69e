"""A home-grown registrations API that can page and authenticate in every common way."""

from typing import Literal
from urllib.parse import urlencode

from sandbox.sources.base import TOKEN_PATH, Page, Position, Source
from sandbox.wire import Json, Reply, Request, iso, json_reply
from sandbox.world import World

Style = Literal["token", "last_id", "url", "link_header", "page", "offset", "none"]
Auth = Literal["bearer", "header", "query", "basic", "oauth2"]


class EventsApi(Source):
    """`GET /events/ID/registrants?limit=&since=` answers `{"items", "total", "has_more", "next"}`.

    | Style       | Send                      | `next` holds                |
    |-------------|---------------------------|-----------------------------|
    | token       | `cursor`                  | a token                     |
    | last_id     | `starting_after`          | nothing                     |
    | url         | the next URL              | a URL                       |
    | link_header | the URL in `Link`         | the body is a bare array    |
    | page        | `page`, from `first_page` | nothing                     |
    | offset      | `offset`, from 0          | nothing                     |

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
        self.route("POST", TOKEN_PATH, self._grant)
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

    def _list(self, request: Request, event_id: str) -> Reply:
        query = request.query
        size = min(int(query.get("limit", 100)), self.quirks.largest_page)
        page = self.page(event_id, self._position(request, event_id, size), size, query.get("since"))
        items = [row | {"updated_at": iso(row["updated_at"])} for row in page.rows]
        url = self._next_url(request, page)
        if self.style == "link_header":
            return json_reply(items, headers={"Link": f'<{url}>; rel="next"'} if url else {})
        body: Json = {"items": items, "total": page.total, "has_more": page.token is not None}
        if self.style in ("token", "url"):
            body["next"] = (page.token if self.style == "token" else url) or self.last_token
        return json_reply(body)

    def _position(self, request: Request, event_id: str, size: int) -> Position:
        query = request.query
        match self.style:
            case "page":
                offset = (int(query.get("page", self.first_page)) - self.first_page) * size
            case "offset":
                offset = int(query.get("offset", 0))
            case "last_id" if "starting_after" in query:
                number = int(query["starting_after"].removeprefix("r"))
                offset = self.offset_after(event_id, number, query.get("since"))
            case _:
                return self.position(query.get("cursor"))
        if offset < 0:
            raise ValueError("There is no such page")
        return Position(offset, -(-offset // size) + 1)

    def _next_url(self, request: Request, page: Page) -> str | None:
        if page.token is None:
            return None
        query = {name: value for name, value in request.query.items() if name != "api_key"}
        return f"{self.next_url_base}{request.path}?{urlencode(query | {'cursor': page.token})}"

"""Cvent's events and attendees, on its free tier."""

import re
from collections import Counter
from datetime import datetime
from uuid import UUID, uuid4

from sandbox.sources.base import DEFAULT_KEY, Position, Source
from sandbox.sources.rows import DAY
from sandbox.wire import Json, Refused, Reply, Request, iso, json_reply
from sandbox.world import World

TOKEN_PATH = "/oauth2/token"
LARGEST_PAGE = 200
EVENT_FILTER = re.compile(r"event\.id eq '([0-9a-f-]{36})'")


class Cvent(Source):
    """`add_event` gives the id under which to `fill` its attendees.

    A row may be given `status`, `guest`, `testRecord` and `deletedGuest`.
    """

    prefix = "/cvent"

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.limits = [(1, 0.5)]  # Two a second, with no burst.
        self.daily_quota = 1000
        self.calls_by_day: Counter[int] = Counter()  # Days in UTC. Tokens may count too, so they do.
        self.scopes = {"event/attendees:read", "event/events:read"}
        self.events: list[Json] = []
        self.quirks.empty_last_page = True
        del self.lists[DEFAULT_KEY]
        self._listings: dict[str, tuple[Position, dict[str, str]]] = {}
        self.route("POST", TOKEN_PATH, self._grant)
        self.route("GET", "/events", self._events)
        self.route("GET", "/attendees", self._attendees)

    def add_event(self, title: str, start: str = "2027-03-01T09:00:00.000Z") -> str:
        event_id = str(uuid4())
        self.events.append({"id": event_id, "title": title, "start": start, "code": f"EV{len(self.events)}"})
        self.fill(0, event_id)
        return event_id

    def expire_page_tokens(self) -> None:
        self._listings.clear()

    def error(self, status: int, message: str) -> Reply:
        return json_reply({"code": status, "message": message}, status)

    def too_many_requests(self, wait: float) -> Reply:
        return self.error(429, "Too Many Requests")

    def authenticate(self, request: Request) -> None:
        if request.path == TOKEN_PATH:
            return
        self.require_access_token(request)
        if f"event{request.path}:read" not in self.scopes:
            raise Refused(self.error(403, "Access Forbidden"))

    def throttle(self, request: Request) -> None:
        day = int(request.at // DAY)
        if self.calls_by_day[day] >= self.daily_quota:
            raise Refused(self.error(429, "Limit Exceeded"))
        if request.path != TOKEN_PATH:
            super().throttle(request)
        self.calls_by_day[day] += 1

    def _grant(self, request: Request) -> Reply:
        return self.grant(
            request, in_body_too=False, grant_type="client_credentials", client_id=self.client_id
        )

    def _events(self, request: Request) -> Reply:
        position, query = self._asked(request)
        events = self.events
        if "sort" in query:
            is_descending = {"start:ASC": False, "start:DESC": True}[query["sort"]]
            events = sorted(events, key=lambda event: event["start"], reverse=is_descending)
        return self._page(events, position, query)

    def _attendees(self, request: Request) -> Reply:
        """Without a filter, the whole account's."""
        position, query = self._asked(request)
        event_ids = list(self.lists)
        if "filter" in query:
            if not (wanted := EVENT_FILTER.fullmatch(query["filter"])):
                return self.error(400, "The filter is not valid")
            event_ids = [event_id for event_id in event_ids if event_id == wanted[1]]
        after = datetime.fromisoformat(query["after"]).timestamp() if "after" in query else 0
        attendees = [
            _attendee(event_id, number, self.lists[event_id][number])
            for event_id in event_ids
            for number in self.lists[event_id].changed_since(after)
        ]
        if query.get("includeDeletedGuests") != "true":
            attendees = [attendee for attendee in attendees if not attendee["deletedGuest"]]
        return self._page(attendees, position, query)

    def _asked(self, request: Request) -> tuple[Position, dict[str, str]]:
        """A token overrides the other parameters."""
        if "token" not in request.query:
            return Position(), dict(request.query)
        if request.query["token"] not in self._listings:
            raise Refused(self.error(400, "The token is not valid"))
        return self._listings[request.query["token"]]

    def _page(self, found: list[Json], position: Position, query: dict[str, str]) -> Reply:
        if not 1 <= (limit := int(query.get("limit", 100))) <= LARGEST_PAGE:
            return self.error(400, f"limit must be between 1 and {LARGEST_PAGE}")
        size = min(limit, self.quirks.largest_page)
        data = found[position.offset : position.offset + size]
        following = Position(position.offset + size, position.page + 1)
        paging: Json = {
            "limit": limit,
            "totalCount": len(found),
            "currentToken": self._token(position, query),
        }
        if following.offset < len(found) or (self.quirks.empty_last_page and len(data) == size):
            paging["nextToken"] = self._token(following, query)
        return json_reply({"paging": paging, "data": data})

    def _token(self, position: Position, query: dict[str, str]) -> str:
        token = str(uuid4())
        self._listings[token] = (position, query)
        return token


def _attendee(event_id: str, number: int, row: Json) -> Json:
    return {
        "id": str(UUID(int=UUID(event_id).int ^ (number + 1))),
        "event": {"id": event_id},
        "status": row.get("status", "Accepted"),
        "lastModified": iso(row["updated_at"]),
        **{name: row.get(name, False) for name in ("guest", "testRecord", "deletedGuest")},
        "contact": {
            "email": row["email"],
            "firstName": row["first_name"],
            "lastName": row["last_name"],
            "company": row["company"],
            "title": row["job_title"],
        },
    }

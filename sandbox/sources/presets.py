"""Eventbrite, Zoom and Airtable, in the shapes that they document."""

import re

from sandbox.sources.base import TOKEN_PATH, Source
from sandbox.wire import Json, Refused, Reply, Request, iso, json_reply
from sandbox.world import World

WHOLE_SECONDS = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
MODIFIED_AFTER = re.compile(r"IS_AFTER\(LAST_MODIFIED_TIME\(\), '([^']+)'\)")


class Eventbrite(Source):
    prefix = "/eventbrite"

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.limits = [(2000, 3600)]
        self.route("GET", "/events/{id}/attendees/", self._list)

    def error(self, status: int, message: str, code: str = "") -> Reply:
        code = code or {404: "NOT_FOUND", 429: "HIT_RATE_LIMIT"}.get(status, "ARGUMENTS_ERROR")
        body = {"status_code": status, "error": code, "error_description": message}
        return json_reply(body, status)

    def too_many_requests(self, wait: float) -> Reply:
        return self.error(429, "The hourly limit is reached")

    def dead_token(self) -> Reply:
        return self.error(400, "The token is not valid", "BAD_CONTINUATION_TOKEN")

    def authenticate(self, request: Request) -> None:
        if "Authorization" not in request.headers:
            raise Refused(self.error(401, "A token is required", "NO_AUTH"))
        if request.headers["Authorization"] != f"Bearer {self.api_key}":
            raise Refused(self.error(400, "The token is not valid", "INVALID_AUTH"))

    def _list(self, request: Request, event_id: str) -> Reply:
        since = request.query.get("changed_since")
        if since is not None and not WHOLE_SECONDS.fullmatch(since):
            return self.error(400, "changed_since must be UTC, in whole seconds")
        page = self.page(event_id, self.position(request.query.get("continuation")), 50, since)
        pagination: Json = {"object_count": page.total, "has_more_items": page.token is not None}
        if page.token:
            pagination["continuation"] = page.token
        profile = ("email", "first_name", "last_name", "company", "job_title")
        attendees = [
            {
                "id": row["id"],
                "event_id": event_id,
                "changed": iso(row["updated_at"], "seconds"),
                "status": row.get("status", "Not Attending" if row.get("cancelled") else "Attending"),
                "cancelled": row.get("cancelled", False),
                "refunded": row.get("refunded", False),
                "checked_in": False,
                "profile": {name: row[name] for name in profile},
            }
            for row in page.rows
        ]
        return json_reply({"pagination": pagination, "attendees": attendees})


class Zoom(Source):
    """The API is under `url`, and tokens come from `token_url`."""

    prefix = "/zoom"

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.limits = [(20, 1)]
        self.account_id = "sandbox-account"
        self.token_url = self.url + TOKEN_PATH
        self.quirks.largest_page = 300
        self.quirks.token_lifetime = 15 * 60
        self.route("POST", TOKEN_PATH, self._grant)
        self.route("GET", "/webinars/{id}/registrants", self._list)

    def error(self, status: int, message: str) -> Reply:
        code = {400: 300, 401: 124, 404: 3001}.get(status, status)
        return json_reply({"code": code, "message": message}, status)

    def too_many_requests(self, wait: float) -> Reply:
        return self.error(429, "The per-second limit is reached")

    def dead_token(self) -> Reply:
        return self.error(400, "The next page token is invalid or expired.")

    def authenticate(self, request: Request) -> None:
        self.require_access_token(request)

    def _grant(self, request: Request) -> Reply:
        return self.grant(
            request, in_body_too=False, grant_type="account_credentials", account_id=self.account_id
        )

    def _list(self, request: Request, webinar_id: str) -> Reply:
        position = self.position(request.query.get("next_page_token"))
        page = self.page(webinar_id, position, int(request.query.get("page_size", 30)))
        registrants = [
            {
                **{name: row[name] for name in ("id", "email", "first_name", "last_name")},
                "org": row["company"],
                "job_title": row["job_title"],
                "country": "IE",
                "status": "approved",
                "create_time": iso(row["updated_at"], "seconds"),
                "custom_questions": [{"title": "Team size", "value": "12"}],
                "join_url": f"https://zoom.example/w/{webinar_id}?tk=personal-{row['id']}",
            }
            for row in page.rows
        ]
        paging = {"total_records": page.total, "next_page_token": page.token or ""}
        return json_reply({**paging, "registrants": registrants})


class Airtable(Source):
    """Any base id is accepted. The table's name is the key of its rows."""

    prefix = "/airtable"
    PENALTY = 30  # Seconds of silence that a 429 demands.

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.limits = [(5, 1)]
        self.is_over_monthly_allowance = False
        self.quirks.largest_page = 100
        self._silent_until = 0.0
        self.route("GET", "/{base}/{table}", self._list)

    def error(self, status: int, message: str) -> Reply:
        kinds = {401: "AUTHENTICATION_REQUIRED", 404: "INVALID_PERMISSIONS_OR_MODEL_NOT_FOUND"}
        body = {"error": {"type": kinds.get(status, "INVALID_REQUEST"), "message": message}}
        return json_reply(body, 403 if status == 404 else status)

    def too_many_requests(self, wait: float) -> Reply:
        return json_reply({"errors": [{"error": "RATE_LIMIT_REACHED"}]}, 429)

    def dead_token(self) -> Reply:
        return json_reply({"error": {"type": "LIST_RECORDS_ITERATOR_NOT_AVAILABLE"}}, 422)

    def throttle(self, request: Request) -> None:
        if self.is_over_monthly_allowance:
            raise Refused(json_reply({"errors": [{"error": "PUBLIC_API_BILLING_LIMIT_EXCEEDED"}]}, 429))
        if request.at < self._silent_until or self.history.admit(self.limits, request.at):
            self._silent_until = request.at + self.PENALTY
            raise Refused(self.too_many_requests(self.PENALTY))

    def _list(self, request: Request, base_id: str, table: str) -> Reply:
        query = request.query
        formula = MODIFIED_AFTER.fullmatch(query.get("filterByFormula", ""))
        if "filterByFormula" in query and not formula:
            return self.error(422, "The formula is not valid")
        size = int(query.get("pageSize", 100))
        page = self.page(table, self.position(query.get("offset")), size, formula and formula[1])
        records = [
            {
                "id": row["id"],
                "createdTime": iso(row["updated_at"]),
                "fields": {  # Empty cells are left out.
                    name.replace("_", " ").title(): value
                    for name, value in row.items()
                    if value and name not in ("id", "updated_at")
                },
            }
            for row in page.rows
        ]
        return json_reply({"records": records, **({"offset": page.token} if page.token else {})})

"""The envelopes that HubSpot's APIs share."""

import time
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from sandbox.wire import Json, Refused, Reply, Request, iso, json_reply

CATEGORIES = {
    400: "VALIDATION_ERROR",
    401: "INVALID_AUTHENTICATION",
    403: "MISSING_SCOPES",
    404: "OBJECT_NOT_FOUND",
    409: "CONFLICT",
    429: "RATE_LIMITS",
}


def error_body(status: int, message: str, **details: Any) -> Json:
    return {"status": "error", "category": CATEGORIES.get(status), "message": message, **details}


def error(status: int, message: str, **details: Any) -> Reply:
    return json_reply(error_body(status, message, correlationId=str(uuid4()), **details), status)


def refuse(status: int, message: str, **details: Any) -> Refused:
    return Refused(error(status, message, **details))


def batch_inputs(request: Request, limit: int = 100) -> list[Json]:
    inputs: list[Json] = request.json["inputs"]
    if len(inputs) > limit:
        raise refuse(400, f"A batch takes at most {limit} inputs, and this one has {len(inputs)}")
    return inputs


def batch_reply(
    results: list[Json], errors: list[Json], *, status: int = 200, partial_status: int = 207
) -> Reply:
    now = iso(time.time())
    # Results are not in input order, so a caller that matches by position goes wrong here too.
    body: Json = {"status": "COMPLETE", "startedAt": now, "completedAt": now}
    body["results"] = results[::-1]
    if errors:
        body |= {"numErrors": len(errors), "errors": errors}
    return json_reply(body, partial_status if errors else status)


def page_of(items: Sequence[Any], request: Request, *, most: int) -> tuple[Sequence[Any], Json]:
    """One page, and the `paging` key to send with it if another follows."""
    start = int(request.query.get("after") or 0)
    end = start + min(int(request.query.get("limit", most)), most)
    paging = {"paging": {"next": {"after": str(end)}}} if end < len(items) else {}
    return items[start:end], paging

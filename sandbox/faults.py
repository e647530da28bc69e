"""Ways for a service to misbehave. Pass one to `Service.fail`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sandbox.wire import Reply, json_reply

ERROR_PAGE = b"<!DOCTYPE html><html><body><h1>Something went wrong</h1></body></html>"


@dataclass(frozen=True)
class Fault:
    reply: Reply | None  # None closes the connection without a word.
    after_effect: bool = False  # The service does the work before it misbehaves.
    delay: float = 0.0


def answer(
    status: int,
    body: Any = None,
    headers: Mapping[str, str] | None = None,
    *,
    after_effect: bool = False,
) -> Fault:
    """Any JSON answer."""
    return Fault(json_reply(body or {}, status, headers), after_effect)


def rate_limited(retry_after: str | None = None) -> Fault:
    headers = {} if retry_after is None else {"Retry-After": retry_after}
    return answer(429, {"status": "error", "message": "Too many requests"}, headers)


def server_error(status: int = 503, *, after_effect: bool = False) -> Fault:
    body = {"status": "error", "message": "Internal error"}
    return answer(status, body, after_effect=after_effect)


def html(status: int = 502, *, after_effect: bool = False) -> Fault:
    """A proxy's error page, which can come with any status, even 200."""
    return Fault(Reply(status, ERROR_PAGE, "text/html"), after_effect)


def time_out(*, after_effect: bool = False, seconds: float = 0.05) -> Fault:
    """Silence until the caller gives up or `seconds` pass, then a closed connection."""
    return Fault(None, after_effect, seconds)

"""Requests and replies as the stand-in services see them."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import msgspec
from multidict import MultiMapping

Json = dict[str, Any]


@dataclass(slots=True)
class Reply:
    status: int
    body: bytes = b""
    content_type: str = "application/json"
    headers: dict[str, str] = field(default_factory=dict)
    held_until: asyncio.Future[None] | None = None


class Refused(Exception):
    """Ends a request early with an error reply."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.body.decode())
        self.reply = reply


@dataclass(slots=True)
class Request:
    """One entry of a service's request log. `path` leaves out the service's prefix."""

    at: float
    method: str
    path: str
    query: MultiMapping[str]
    headers: Mapping[str, str]
    body: bytes
    status: int | None = None  # Stays None when no answer was sent.
    faulted: bool = False

    @property
    def json(self) -> Any:
        return msgspec.json.decode(self.body)


def json_reply(body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Reply:
    return Reply(status, msgspec.json.encode(body), headers=dict(headers or {}))


def text_reply(text: str, status: int = 200, headers: Mapping[str, str] | None = None) -> Reply:
    return Reply(status, text.encode(), "text/plain", dict(headers or {}))


def iso(at: float, timespec: str = "milliseconds") -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec=timespec).replace("+00:00", "Z")


def millis(at: float) -> int:
    return int(at * 1000)

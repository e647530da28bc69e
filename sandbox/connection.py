"""A minimal keep-alive HTTP client.

A load generator shares its cores with what it measures, and a general client costs several
times as much processor time per request.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httptools
import msgspec


@dataclass(slots=True)
class Answer:
    status: int  # 0 when the connection failed or timed out.
    body: bytes = b""
    retry_after: str | None = None

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def json(self) -> Any:
        return msgspec.json.decode(self.body)


class Connection(asyncio.Protocol):
    """Carries one request at a time. The `on_` methods are the parser's callbacks."""

    _transport: asyncio.Transport

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._arriving = Answer(0)
        self._awaited: asyncio.Future[Answer] | None = None

    @classmethod
    async def open(cls, url: str) -> "Connection":
        address = urlsplit(url)
        loop = asyncio.get_running_loop()
        return (await loop.create_connection(cls, address.hostname or "", address.port or 80))[1]

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    async def post(self, path: str, body: bytes, headers: Mapping[str, str], patience: float) -> Answer:
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        head = (
            f"POST {path} HTTP/1.1\r\n{lines}"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        loop = asyncio.get_running_loop()
        self._arriving, self._awaited = Answer(0), loop.create_future()
        self._transport.write(head.encode() + body)
        timer = loop.call_later(patience, self.close)
        try:
            return await self._awaited
        finally:
            timer.cancel()

    def close(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._hand_over(Answer(0))

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"retry-after":
            self._arriving.retry_after = value.decode()

    def on_body(self, body: bytes) -> None:
        self._arriving.body += body

    def on_message_complete(self) -> None:
        self._arriving.status = self._parser.get_status_code()
        self._hand_over(self._arriving)
        if not self._parser.should_keep_alive():
            self.close()

    def _hand_over(self, answer: Answer) -> None:
        if self._awaited and not self._awaited.done():
            self._awaited.set_result(answer)

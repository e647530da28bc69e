"""A minimal keep-alive HTTP client.

A load generator shares its cores with what it measures, and a general client costs several
times as much processor time per request.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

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


class Connection:
    """Carries one request at a time."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def open(cls, url: str) -> "Connection":
        address = urlsplit(url)
        return cls(*await asyncio.open_connection(address.hostname, address.port))

    @property
    def is_open(self) -> bool:
        return not self._writer.is_closing()

    async def post(self, path: str, body: bytes, headers: Mapping[str, str], patience: float) -> Answer:
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        head = (
            f"POST {path} HTTP/1.1\r\n{lines}"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        self._writer.write(head.encode() + body)
        timer = asyncio.get_running_loop().call_later(patience, self.close)
        try:
            return await self._read_answer()
        except (OSError, asyncio.IncompleteReadError):
            self.close()
            return Answer(0)
        finally:
            timer.cancel()

    def close(self) -> None:
        self._writer.transport.abort()

    async def _read_answer(self) -> Answer:
        head = await self._reader.readuntil(b"\r\n\r\n")
        status_line, *lines = head.decode().lower().split("\r\n")
        headers = dict(line.partition(": ")[::2] for line in lines)
        if headers.get("transfer-encoding") == "chunked":
            body = await self._read_chunks()
        else:
            body = await self._reader.readexactly(int(headers.get("content-length", 0)))
        if headers.get("connection") == "close":
            self.close()
        return Answer(int(status_line.split()[1]), body, headers.get("retry-after"))

    async def _read_chunks(self) -> bytes:
        body = b""
        while size := int(await self._reader.readuntil(b"\r\n"), 16):
            body += (await self._reader.readexactly(size + 2))[:size]
        await self._reader.readuntil(b"\r\n")
        return body

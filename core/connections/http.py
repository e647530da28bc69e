"""The one way out to other services: bounded in time and size, with no redirects and no cookies."""

import atexit
import re
import socket
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx
import msgspec

from core.connections.hosts import is_forbidden_address

MAX_RESPONSE_BYTES = 20 * 1024 * 1024
CONNECT_SECONDS = 5

_NEVER_LEFT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
_UNSENDABLE = (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.LocalProtocolError, UnicodeError)
# PostgreSQL stores neither NUL nor half a surrogate pair, and one such value must not spoil a whole page.
_SUSPECT_ESCAPE = re.compile(r"\\u(?:0000|[dD][89a-fA-F])")
_ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]..|(u0000|ud[89a-f]..)|.)", re.IGNORECASE)

# Built now, not on first use: a burst's first threads would each build one while their permits grew old.
_client = httpx.Client(
    headers={"User-Agent": "Spillway", "Accept": "application/json"},
    cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
    limits=httpx.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=4),
)
atexit.register(_client.close)


class CallFailed(Exception):
    """No usable answer came. `may_have_landed`: the service may have acted on the request all the same."""

    def __init__(self, reason: str, *, may_have_landed: bool = False, permanent: bool = False) -> None:
        super().__init__(reason)
        self.may_have_landed = may_have_landed
        self.permanent = permanent


@dataclass(frozen=True)
class Reply:
    status: int
    text: str
    headers: Mapping[str, str] = field(default_factory=dict)  # Names in lower case.

    @classmethod
    def of(cls, content: bytes, *, status: int = 200, **more: Any) -> "Reply":
        return cls(status, content.decode("utf-8-sig", "replace").replace("\0", ""), **more)

    @cached_property
    def body(self) -> Any:
        """The parsed JSON, or None if the text is not JSON."""
        try:
            return msgspec.json.decode(storable_json(self.text))
        except (msgspec.DecodeError, RecursionError):
            return None

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    @property
    def is_html(self) -> bool:
        """Such a page comes from a proxy on the way, and says nothing about the request itself."""
        return self.text.lstrip().startswith("<")


def storable_json(text: str) -> str:
    """Without the escapes of NUL and of half a surrogate pair."""
    if not _SUSPECT_ESCAPE.search(text):
        return text
    return _ESCAPE.sub(lambda escape: "" if escape[1] else escape[0], text)


def longest_call(timeout: float) -> float:
    """Seconds after which `send` has given up. A lease on a call must outlast this."""
    return CONNECT_SECONDS + 2 * timeout


def send(
    method: str,
    url: str,
    *,
    timeout: float,
    query: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    json: Any = None,
    form: Mapping[str, str] | None = None,
) -> Reply:
    """Any status is a Reply. `query` adds to the URL's own. Raises CallFailed, whose text holds no URL."""
    give_up_at = time.monotonic() + timeout
    if json is not None:
        headers = {"Content-Type": "application/json", **(headers or {})}
    try:
        with _client.stream(
            method,
            _with_query(url, query),
            headers=headers,
            content=None if json is None else msgspec.json.encode(json),
            data=form,
            timeout=httpx.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS)),
            extensions={"trace": _refuse_forbidden_addresses},
        ) as response:
            return Reply.of(
                _read(response, give_up_at),
                status=response.status_code,
                headers=dict(response.headers),
            )
    except _UNSENDABLE as error:
        raise CallFailed(
            "The URL or a header holds characters that cannot be sent.", permanent=True
        ) from error
    except _NEVER_LEFT as error:
        raise CallFailed(f"Could not connect: {error}") from error
    except httpx.TimeoutException as error:
        raise CallFailed(f"Timed out after {timeout:g} s.", may_have_landed=True) from error
    except httpx.HTTPError as error:
        raise CallFailed(f"The connection broke: {error}", may_have_landed=True) from error


def _with_query(url: str, query: Mapping[str, Any] | None) -> str:
    # Appended as text: a next link must be requested exactly as it was given.
    return f"{url}{'&' if '?' in url else '?'}{httpx.QueryParams(query)}" if query else url


def _read(response: httpx.Response, give_up_at: float) -> bytes:
    content = bytearray()
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > MAX_RESPONSE_BYTES:
            reason = f"The answer is larger than {MAX_RESPONSE_BYTES // 2**20} MB."
            raise CallFailed(reason, may_have_landed=True, permanent=True)
        if time.monotonic() > give_up_at:
            raise httpx.ReadTimeout("The answer came too slowly.")
    return bytes(content)


def _refuse_forbidden_addresses(event: str, info: dict[str, Any]) -> None:
    """Checks a name before connecting, and the peer before sending, in case DNS changed its answer."""
    if event == "connection.connect_tcp.started":
        try:
            hosts = [str(found[4][0]) for found in socket.getaddrinfo(info["host"], info["port"])]
        except OSError as error:
            raise CallFailed(f"Could not look up {info['host']}: {error}") from error
    elif event == "connection.connect_tcp.complete":
        hosts = [info["return_value"].get_extra_info("server_addr")[0]]
    else:
        return
    if any(map(is_forbidden_address, hosts)):
        raise CallFailed("The host is a link-local or metadata address.", permanent=True)

"""Which page comes next, and whether a listing really ended.

Every doubt is an error. An import that stops early and reports success would move its watermark
past rows that nobody has read.
"""

from dataclasses import dataclass
from typing import Any, Literal
from uuid import UUID

import httpx
import msgspec

from core import paths
from paging.rules.digests import digest

Style = Literal["token", "url", "link_header", "page", "offset", "none"]

MAX_POSITION_LENGTH = 8_000  # Servers commonly refuse longer request lines.
MAX_PAGE_RECORDS = 10_000  # One page is one transaction.
MAX_EMPTY_PAGES = 5  # In a row, while a stated total says that numbered pages must go on.


class ListingBroken(Exception):
    """The source's answers cannot be trusted to be the whole listing."""


class Paging(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    style: Style = "none"
    next: str = ""
    param: str = ""
    # Looked for under their usual names, so that a listing cut short is caught with no set-up.
    has_more: str = "not_null(has_more, hasMore)"
    total: str = 'not_null(total, total_count, totalCount, total_records, "@odata.count")'
    start: int | None = None

    def __post_init__(self) -> None:
        if self.style in ("token", "url") and not self.next:
            raise ValueError(f'Paging by {self.style} needs "next", the path to it in an answer')
        if self.style in ("token", "page", "offset") and not self.param:
            raise ValueError(f'Paging by {self.style} needs "param", its name in the query')
        for path in filter(None, (self.next, self.has_more, self.total)):
            paths.check_path(path)

    @property
    def follows_urls(self) -> bool:
        return self.style in ("url", "link_header")


class Cursor(msgspec.Struct, frozen=True, omit_defaults=True):
    """How far one pass through a listing has come. It is stored with each page's rows."""

    position: str = ""  # The next page's token, URL or number; blank before the first page.
    pages: int = 0
    rows: int = 0
    total: int | None = None
    empty_pages: int = 0
    is_last: bool = False


@dataclass(frozen=True)
class Page:
    records: list[Any]
    cursor: Cursor

    @property
    def marks(self) -> dict[UUID, str]:
        """Digests that may not occur twice in a pass, each with what a repeat would mean."""
        marks = {}
        if self.records:
            marks[digest(self.records)] = "repeats the records of an earlier page"
        if not self.cursor.is_last:
            marks[digest(self.cursor.position)] = "points to a page that was already read"
        return marks

    def leading_to(self, position: str) -> "Page":
        return Page(self.records, msgspec.structs.replace(self.cursor, position=position))


def position_query(paging: Paging, cursor: Cursor) -> dict[str, str]:
    """The query parameter that asks for the cursor's page, in the styles that use one."""
    if paging.style in ("page", "offset"):
        return {paging.param: str(_number(paging, cursor))}
    if paging.style == "token" and cursor.position:
        return {paging.param: cursor.position}
    return {}


def turn_page(*, paging: Paging, records_path: str, cursor: Cursor, body: Any, url: str, link: str) -> Page:
    """Read the answer to the request made at `cursor`. `link` is its Link header's next URL."""
    found = paths.pick(records_path, body)
    records = found if isinstance(found, list) else []
    has_more = _flag(_search(paging.has_more, body))
    seen = Cursor(
        position=cursor.position,
        pages=cursor.pages + 1,
        rows=cursor.rows + len(records),
        total=_lowest_total(cursor, _search(paging.total, body), records),
        empty_pages=0 if records else cursor.empty_pages + 1,
    )
    if has_more is False or paging.style == "none":
        position = ""
    elif paging.style in ("page", "offset"):
        position = _next_number(paging, seen, len(records), has_more)
    else:
        position = _next_pointer(paging, body, url, link)

    # Some sources leave an empty list out. An error sent as a 200 must not pass for that.
    is_explained = bool(position) or has_more is False or body == {}
    if found is not records and not (found is None and cursor.pages and is_explained):
        raise ListingBroken(_describe_wrong_path(records_path, seen.pages, body))
    if len(records) > MAX_PAGE_RECORDS:
        raise ListingBroken(
            f"Page {seen.pages:,} is too large: {len(records):,} records, where the limit is "
            f"{MAX_PAGE_RECORDS:,}. Ask the source for smaller pages."
        )
    if has_more and not position:
        raise ListingBroken(f"Page {seen.pages:,} says there is more, but leads to no next page.")
    return Page(records, msgspec.structs.replace(seen, position=position, is_last=not position))


def check_progress(cursor: Cursor, *, max_pages: int) -> None:
    """Refuse a pass that ended short of the stated total, or that would outrun the ceiling."""
    if cursor.is_last and cursor.total is not None and cursor.rows < cursor.total:
        raise ListingBroken(
            f"The listing ended after {cursor.rows:,} rows, fewer than its stated total of "
            f'{cursor.total:,}. If that number counts something else, set total = "" in paging.'
        )
    if not cursor.is_last and cursor.pages >= max_pages:
        raise ListingBroken(f"The listing goes on past max_pages, which is {max_pages:,}.")


def _number(paging: Paging, cursor: Cursor) -> int:
    if cursor.position:
        return int(cursor.position)
    if paging.start is not None:
        return paging.start
    return 1 if paging.style == "page" else 0


def _next_number(paging: Paging, seen: Cursor, received: int, has_more: bool | None) -> str:
    if paging.style == "offset":
        # By the rows received, not the rows asked for: a server may cap the page size silently.
        return str(_number(paging, seen) + received) if received else ""
    owes_rows = seen.total is not None and seen.rows < seen.total
    if received or has_more or (owes_rows and seen.empty_pages <= MAX_EMPTY_PAGES):
        return str(_number(paging, seen) + 1)
    return ""


def _next_pointer(paging: Paging, body: Any, url: str, link: str) -> str:
    pointer = link if paging.style == "link_header" else paths.pick(paging.next, body)
    if pointer is None or pointer is False or pointer == "":
        return ""
    text = str(pointer)
    if type(pointer) not in (str, int) or len(text) > MAX_POSITION_LENGTH or not text.isprintable():
        raise ListingBroken(f"The pointer to the next page is not a usable {paging.style}.")
    return _resolve(text, against=url) if paging.follows_urls else text


def _resolve(pointer: str, *, against: str) -> str:
    current = httpx.URL(against)
    try:
        target = current.join(pointer)
    except (httpx.InvalidURL, ValueError) as error:
        raise ListingBroken("The next page's address is not a URL.") from error
    if target.userinfo or (target.scheme, target.netloc) != (current.scheme, current.netloc):
        raise ListingBroken(
            f"The next page is on another origin, {target.scheme}://{target.netloc.decode()}. "
            "It was not requested, because the source's credentials would go with it."
        )
    return str(target)


def _lowest_total(cursor: Cursor, stated: Any, records: list[Any]) -> int | None:
    """Rows come and go during a pass, so only the lowest total is certain to be owed."""
    text = str(stated)
    # A page past the end often states a total of 0.
    if not (text.isdecimal() and len(text) < 19) or (cursor.pages and not records):
        return cursor.total
    return int(text) if cursor.total is None else min(cursor.total, int(text))


def _flag(value: Any) -> bool | None:
    return {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower())


def _search(path: str, body: Any) -> Any:
    return paths.pick(path, body) if path else None


def _describe_wrong_path(path: str, page_number: int, body: Any) -> str:
    problem = f'The records path "{path}" does not lead to a list on page {page_number:,}.'
    if isinstance(body, list):
        return f'{problem} The answer is itself a list: use "@".'
    if isinstance(body, dict) and body:
        return f"{problem} The answer's keys are {ascii(list(body)[:10])[1:-1]:.200}."
    return problem

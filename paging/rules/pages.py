"""Which page comes next, and whether a listing really ended.

Every doubt is an error. An import that stops early and reports success would move its watermark
past rows that nobody has read.
"""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal
from uuid import UUID

import httpx
import msgspec

from core.connections import paths
from paging.rules.digests import digest

Style = Literal["token", "url", "link_header", "page", "offset", "none"]

MAX_POSITION_LENGTH = 8_000  # Servers commonly refuse longer request lines.
MAX_PAGE_RECORDS = 10_000  # One page is one transaction.
MAX_EMPTY_PAGES = 10  # Numbered ones in a row, while the source says that rows remain.
TRIES_PER_OFFSET = 3  # An empty page there may be a passing fault, or hold only rows hidden from us.

_ENVELOPES = "[@, pagination, paging, meta][*]"
_TOTALS = 'total, total_count, totalCount, total_records, total_results, totalResults, "@odata.count"'
_USUAL_POINTERS = (
    "[@, pagination, paging, meta, links, _links][*].[next, next_cursor, nextCursor, next_page, nextPage,"
    ' next_page_token, nextPageToken, nextToken, next_url, nextLink, "@odata.nextLink"][]'
)
_OTHER_TOTAL = 'If that number counts something else, set total = "" in paging.'
# httpx's own parser loses a link whose URL holds a semicolon, or that has several relations.
_NEXT_LINK = re.compile(r"""<([^<>]*)>[^<]*?;\s*rel\s*=\s*["']?(?:\w+ )*next(?![\w-])""", re.IGNORECASE)


class ListingBroken(Exception):
    """The source's answers cannot be trusted to be the whole listing."""


class ListingShifted(ListingBroken):
    """Rows moved onto numbered pages that were already read. A new pass can still find them."""


class Paging(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    style: Style = "none"
    next: str = ""
    param: str = ""
    # Looked for under their usual names, so that a listing cut short is caught with no set-up.
    has_more: str = f"{_ENVELOPES}.not_null(has_more, hasMore) | [0]"
    total: str = f"{_ENVELOPES}.not_null({_TOTALS}) | [0]"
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

    @property
    def is_numbered(self) -> bool:
        return self.style in ("page", "offset")


class Cursor(msgspec.Struct, frozen=True, omit_defaults=True):
    """How far one pass through a listing has come. It is stored with each page's rows."""

    position: str = ""  # The next page's token, URL or number; blank before the first page.
    pages: int = 0
    rows: int = 0
    total: int | None = None
    largest_page: int = 0
    empty_pages: int = 0  # In a row.
    is_last: bool = False


@dataclass(frozen=True)
class Page:
    records: list[Any]
    cursor: Cursor
    is_numbered: bool  # Then the next position is our own count, not the source's word.

    @property
    def marks(self) -> dict[UUID, str]:
        """Digests that may not occur twice in a pass, each with what a repeat would mean."""
        marks = {}
        if self.records:
            marks[digest(self.records)] = "repeats the records of an earlier page"
        if not (self.cursor.is_last or self.is_numbered):
            marks[digest(self.cursor.position)] = "points to a page that was already read"
        return marks

    def leading_to(self, position: str) -> "Page":
        return replace(self, cursor=msgspec.structs.replace(self.cursor, position=position))


def position_query(paging: Paging, cursor: Cursor) -> dict[str, str]:
    """The query parameter that asks for the cursor's page, in the styles that use one."""
    if paging.is_numbered:
        return {paging.param: str(_number(paging, cursor))}
    if paging.style == "token" and cursor.position:
        return {paging.param: cursor.position}
    return {}


def turn_page(*, paging: Paging, records_path: str, cursor: Cursor, body: Any, url: str, link: str) -> Page:
    """Read the answer to the request made at `cursor`. `link` is its Link header."""
    found = paths.pick(records_path, body)
    records = found if isinstance(found, list) else []
    has_more = _flag(_search(paging.has_more, body))
    seen = Cursor(
        position=cursor.position,
        pages=cursor.pages + 1,
        rows=cursor.rows + len(records),
        total=_lowest_total(cursor, _search(paging.total, body), records),
        largest_page=max(cursor.largest_page, len(records)),
        empty_pages=0 if records else cursor.empty_pages + 1,
    )
    if has_more is False or paging.style == "none":
        position = ""
    elif paging.is_numbered:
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
    # A misspelt `next` finds nothing, exactly as on a last page. Once it has found one, it is trusted.
    is_only_page = bool(records) and not (cursor.pages or position or has_more is False)
    if is_only_page and (_NEXT_LINK.search(link) or any(paths.pick(_USUAL_POINTERS, body) or [])):
        raise ListingBroken(
            "Page 1 names a next page that the source's paging does not follow. Check paging."
        )
    # A total that equals the page's own size may count nothing more than that page.
    if paging.is_numbered and len(records) < (seen.total or 0) < (cursor.total or 0):
        raise ListingShifted(
            f"The stated total fell on page {seen.pages:,}, so rows may have moved onto pages already read. "
            f"{_OTHER_TOTAL}"
        )
    turned = msgspec.structs.replace(seen, position=position, is_last=not position)
    return Page(records, turned, paging.is_numbered)


def past_the_end(paging: Paging, cursor: Cursor) -> Page | None:
    """What a 404 stands for, if the numbered pages before it held exactly the stated total."""
    if not paging.is_numbered or cursor.rows != cursor.total:
        return None
    return Page([], msgspec.structs.replace(cursor, position="", is_last=True), is_numbered=True)


def check_progress(cursor: Cursor, *, max_pages: int) -> None:
    """Refuse a pass that ended short of the stated total, or that would outrun the ceiling."""
    if cursor.is_last and cursor.total is not None and cursor.rows < cursor.total:
        raise ListingBroken(
            f"The listing ended after {cursor.rows:,} rows, fewer than its stated total of "
            f"{cursor.total:,}. {_OTHER_TOTAL}"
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
    owes_rows = has_more or (seen.total is not None and seen.rows < seen.total)
    if not (received or (owes_rows and seen.empty_pages <= MAX_EMPTY_PAGES)):
        return ""
    if paging.style == "page":
        step = 1
    elif received:
        step = received  # Not the rows asked for: a server may cap the page size silently.
    else:
        step = 0 if seen.empty_pages % TRIES_PER_OFFSET else seen.largest_page or 1
    return str(_number(paging, seen) + step)


def _next_pointer(paging: Paging, body: Any, url: str, link: str) -> str:
    if paging.style == "link_header":
        pointer = (match := _NEXT_LINK.search(link)) and match[1].strip()
    else:
        pointer = paths.pick(paging.next, body)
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

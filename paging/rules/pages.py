"""Which page comes next, and whether a listing really ended.

Every doubt is an error. An import that stops early and reports success would move its watermark
past rows that nobody has read.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import httpx
import msgspec

from core.connections import paths
from paging.rules.digests import digest
from paging.rules.signs import NEXT_LINK, flag, signs_of_more, whole_number
from paging.rules.styles import USUAL_HAS_MORE, USUAL_TOTAL, Paging

MAX_POSITION_LENGTH = 8_000  # Servers commonly refuse longer request lines.
MAX_PAGE_RECORDS = 10_000  # One page is one transaction.
MAX_EMPTY_PAGES = 10  # Numbered ones in a row, while the source says that rows remain.
# So many pages in a row with nothing but a new pointer are the end. A gap that long cannot be told from one.
MAX_EMPTY_POINTERS = 100
TRIES_PER_OFFSET = 3  # An empty page there may be a passing fault, or hold only rows hidden from us.

_OTHER_TOTAL = 'If that number counts something else, set total = "" in paging.'


class ListingBroken(Exception):
    """The source's answers cannot be trusted to be the whole listing."""


class ListingShifted(ListingBroken):
    """Rows slipped past this pass. A new one can still find them."""


class Cursor(msgspec.Struct, frozen=True, omit_defaults=True):
    """How far one pass through a listing has come. It is stored with each page's rows."""

    position: str = ""  # The next page's token, URL or number; blank before the first page.
    pages: int = 0
    rows: int = 0
    total: int | None = None
    largest_page: int = 0
    empty_pages: int = 0  # In a row.
    longest_gap: int = 0  # Empty pages in a row after which rows came.
    is_last: bool = False
    is_scroll: bool = False  # The position stayed the same, so the source itself keeps our place.
    is_in_doubt: bool = False  # The source may have answered at this position, and the answer been lost.


@dataclass(frozen=True)
class Page:
    records: list[Any]
    cursor: Cursor
    marks: dict[UUID, str]  # Digests that may not occur twice in a pass, each with what a repeat would mean.


def position_value(paging: Paging, cursor: Cursor) -> Any:
    """What to send as `paging.param` to ask for the cursor's page, or None."""
    if paging.is_numbered:
        return _number(paging, cursor)
    if paging.style != "token" or not cursor.position:
        return None
    return msgspec.json.decode(cursor.position) if paging.send_in == "body" else cursor.position


def turn_page(
    *,
    paging: Paging,
    records_path: str,
    cursor: Cursor,
    body: Any,
    url: str,
    headers: Mapping[str, str],
    asked: Mapping[str, Any] | None = None,
    identity_path: str = "@",
    key_param: str = "",
) -> Page:
    """Read the answer to the request made at `cursor`, whose parameters were `asked`.

    `identity_path` finds what tells one record from another. `key_param` is left out of a next URL: it
    would repeat our key, and the position is stored unencrypted.
    """
    found = paths.pick(records_path, body)
    records = found if isinstance(found, list) else []
    has_more = flag(_search(paging.has_more, body))
    seen = Cursor(
        position=cursor.position,
        pages=cursor.pages + 1,
        rows=cursor.rows + len(records),
        total=_lowest_total(cursor, _search(paging.total, body), records),
        largest_page=max(cursor.largest_page, len(records)),
        empty_pages=0 if records else cursor.empty_pages + 1,
        longest_gap=max(cursor.longest_gap, cursor.empty_pages if records else 0),
    )
    if has_more is False or paging.style in ("", "none"):
        position = ""
    elif paging.is_numbered:
        position = _next_number(paging, seen, len(records), has_more)
    else:
        position = _next_pointer(paging, body, url, headers, key_param)
    stays = bool(position) and position == cursor.position and not paging.is_numbered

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
    if cursor.is_in_doubt and (stays or cursor.is_scroll):
        raise ListingShifted(f"The source may have moved past page {seen.pages:,}, whose answer was lost.")
    if not (cursor.pages or position or has_more is False):
        _check_only_page(paging, body, len(records), headers, asked)
    # A total that equals the page's own size may count nothing more than that page.
    if paging.is_numbered and len(records) < (seen.total or 0) < (cursor.total or 0):
        raise ListingShifted(
            f"The stated total fell on page {seen.pages:,}, so rows may have moved onto pages already read. "
            f"{_OTHER_TOTAL}"
        )
    # An empty page that names itself is asked for again, a few times, while the source says that rows remain.
    is_asked_again = stays and not records and _owes_rows(seen, has_more)
    is_blank = not (records or has_more or paging.is_numbered or is_asked_again)
    if position and is_blank and _is_exhausted(paging, seen, stays):
        position = ""

    marks = {digest(records): "repeats the records of an earlier page"} if records else {}
    if position and not (paging.is_numbered or is_asked_again):
        # A position that stays must bring other records each time, not the same with a new timestamp.
        brought = [paths.pick(identity_path, record) or record for record in records] if stays else []
        marks.setdefault(digest(position, *brought), "points to a page that was already read")
    turned = msgspec.structs.replace(seen, position=position, is_last=not position, is_scroll=stays)
    return Page(records, turned, marks)


def past_the_end(paging: Paging, cursor: Cursor) -> Page | None:
    """What a 404 stands for, if the numbered pages before it held exactly the stated total."""
    if not paging.is_numbered or cursor.rows != cursor.total:
        return None
    return Page([], msgspec.structs.replace(cursor, position="", is_last=True), marks={})


def check_progress(cursor: Cursor, *, max_pages: int) -> None:
    """Refuse a pass that ended short of the stated total, or that would outrun the ceiling."""
    if cursor.is_last and cursor.total is not None and cursor.rows < cursor.total:
        raise ListingBroken(
            f"The listing ended after {cursor.rows:,} rows, fewer than its stated total of "
            f"{cursor.total:,}. {_OTHER_TOTAL}"
        )
    if not cursor.is_last and cursor.pages >= max_pages:
        raise ListingBroken(f"The listing goes on past max_pages, which is {max_pages:,}.")


def _check_only_page(
    paging: Paging, body: Any, rows: int, headers: Mapping[str, str], asked: Mapping[str, Any] | None
) -> None:
    """A misspelt `next` finds nothing, exactly as on a last page. Once it has found one, it is trusted."""
    if paging.style == "none" or (paging.style and not rows):
        return
    # Where the operator has named the field that counts, no other is asked.
    is_settled = {
        "flag": paging.has_more != USUAL_HAS_MORE,
        "total": paging.total != USUAL_TOTAL,
        "hint": bool(paging.style),
    }
    for sign in signs_of_more(body=body, rows=rows, headers=headers, asked=asked):
        if not is_settled.get(sign.kind):
            raise ListingBroken(
                f"Page 1 suggests a next page that the source's paging does not follow: {sign}. "
                'Set up paging or, if one page is always the whole listing, set its style to "none".'
            )


def _is_exhausted(paging: Paging, seen: Cursor, stays: bool) -> bool:
    """Whether an empty page is the last although it names a next, as some sources always do."""
    if stays or paging.ends_on_empty_page:
        return True
    if seen.empty_pages < MAX_EMPTY_PAGES:
        return False
    if seen.total is not None:
        return seen.rows >= seen.total
    # A listing that has shown long gaps may hold a longer one.
    return seen.empty_pages >= max(MAX_EMPTY_POINTERS, 10 * seen.longest_gap)


def _owes_rows(seen: Cursor, has_more: bool | None) -> bool:
    """Whether to go on after an empty page that gives no new pointer."""
    says_so = has_more or (seen.total is not None and seen.rows < seen.total)
    return says_so and seen.empty_pages <= MAX_EMPTY_PAGES


def _number(paging: Paging, cursor: Cursor) -> int:
    if cursor.position:
        return int(cursor.position)
    if paging.start is not None:
        return paging.start
    return 1 if paging.style == "page" else 0


def _next_number(paging: Paging, seen: Cursor, received: int, has_more: bool | None) -> str:
    if not (received or _owes_rows(seen, has_more)):
        return ""
    if paging.style == "page":
        step = 1
    elif received:
        step = received  # Not the rows asked for: a server may cap the page size silently.
    else:
        step = 0 if seen.empty_pages % TRIES_PER_OFFSET else seen.largest_page or 1
    return str(_number(paging, seen) + step)


def _next_pointer(paging: Paging, body: Any, url: str, headers: Mapping[str, str], key_param: str) -> str:
    if paging.style == "link_header":
        pointer = (match := NEXT_LINK.search(headers.get("link", ""))) and match[1].strip()
    elif paging.next_header:
        pointer = headers.get(paging.next_header.lower())
        pointer = None if pointer == "null" else pointer  # A header has no other way to say so.
    else:
        pointer = paths.pick(paging.next, body)
    if (
        pointer is None
        or pointer is False
        or pointer == ""
        or (paging.send_in == "body" and pointer in ([], {}))
    ):
        return ""
    # A body takes the pointer back as it came, be it a number, a list or an object.
    text = msgspec.json.encode(pointer).decode() if paging.send_in == "body" else str(pointer)
    is_sendable = type(pointer) in (str, int) or (paging.send_in == "body" and pointer is not True)
    if not is_sendable or len(text) > MAX_POSITION_LENGTH or not text.isprintable():
        raise ListingBroken(f"The pointer to the next page is not a usable {paging.style}.")
    return _resolve(text, against=url, without=key_param) if paging.follows_urls else text


def _resolve(pointer: str, *, against: str, without: str) -> str:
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
    return str(target.copy_remove_param(without) if without else target)


def _lowest_total(cursor: Cursor, stated: Any, records: list[Any]) -> int | None:
    """Rows come and go during a pass, so only the lowest total is certain to be owed."""
    total = whole_number(stated)
    # A page past the end often states a total of 0.
    if total is None or (cursor.pages and not records):
        return cursor.total
    return total if cursor.total is None else min(cursor.total, total)


def _search(path: str, body: Any) -> Any:
    return paths.pick(path, body) if path else None


def _describe_wrong_path(path: str, page_number: int, body: Any) -> str:
    problem = f'The records path "{path}" does not lead to a list on page {page_number:,}.'
    if isinstance(body, list):
        return f'{problem} The answer is itself a list: use "@".'
    if isinstance(body, dict) and body:
        return f"{problem} The answer's keys are {ascii(list(body)[:10])[1:-1]:.200}."
    return problem

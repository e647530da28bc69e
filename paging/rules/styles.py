"""The ways in which an API hands out its pages."""

import re
from typing import Literal

import msgspec

from core.connections import paths

# With none given, one page is read and doubted. "none" is the operator's word that there is no other.
Style = Literal["", "token", "url", "link_header", "page", "offset", "none"]

_ENVELOPES = "[@, pagination, paging, meta][*]"
_TOTALS = 'total, total_count, totalCount, total_records, total_results, totalResults, "@odata.count"'
USUAL_HAS_MORE = f"{_ENVELOPES}.not_null(has_more, hasMore) | [0]"
USUAL_TOTAL = f"{_ENVELOPES}.not_null({_TOTALS}) | [0]"
_HEADER_NAME = re.compile(r"[\w-]+", re.ASCII)


class Paging(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    style: Style = ""
    next: str = ""
    next_header: str = ""  # In place of `next`.
    param: str = ""  # In a body, dots lead into objects: variables.after
    send_in: Literal["query", "body", "header"] = "query"
    # Looked for under their usual names, so that a listing cut short is caught with no set-up.
    has_more: str = USUAL_HAS_MORE
    total: str = USUAL_TOTAL
    start: int | None = None
    ends_on_empty_page: bool = False

    def __post_init__(self) -> None:
        takes_param = self.style in ("token", "page", "offset")
        if self.style in ("token", "url") and bool(self.next) == bool(self.next_header):
            raise ValueError(
                f'Paging by {self.style} needs "next", the path to it in an answer, or else "next_header"'
            )
        if takes_param and not self.param:
            raise ValueError(f'Paging by {self.style} needs "param", its name in the {self.send_in}')
        if self.send_in != "query" and not takes_param:
            raise ValueError('"send_in" is for paging by token, page or offset')
        for name in filter(None, (self.next_header, self.param if self.send_in == "header" else "")):
            if not _HEADER_NAME.fullmatch(name):
                raise ValueError(f"“{name[:60]}” is not the name of a header")
        for path in filter(None, (self.next, self.has_more, self.total)):
            paths.check_path(path)

    @property
    def follows_urls(self) -> bool:
        return self.style in ("url", "link_header")

    @property
    def is_numbered(self) -> bool:
        return self.style in ("page", "offset")

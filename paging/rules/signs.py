"""What in a first page suggests that more follow, judged by the names that APIs give to such things.

The net is wide: a missed sign cuts a listing short in silence, while a false one only asks a question.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

# A `flag` says so outright, a `pointer` may lead there, `pages` and `total` count more than came, and a
# `hint` shows only that the API has pages.
Kind = Literal["flag", "pointer", "pages", "total", "hint"]
Place = Literal["body", "header", "request"]

MAX_DEPTH = 5
# httpx's own parser loses a link whose URL holds a semicolon, or that has several relations.
NEXT_LINK = re.compile(r"""<([^<>]*)>[^<]*?;\s*rel\s*=\s*["']?(?:\w+ )*next(?![\w-])""", re.IGNORECASE)

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_MORE = re.compile(r"more|next|truncated|partial|incomplete|additional")
_END = re.compile(r"(is )?(done|last|last page|final|complete|finished|end|end of \w+)")
_POINTER = re.compile(
    r"next|cursor|continu|scroll|bookmark|marker|offset|(pag\w+|skip|resum\w+) ?(token|key|state)"
    r"|^(after|token)$|search after|last (evaluated|key|id)"
)
_PAGES = re.compile(r"\bpages\b|totalpages|page ?count|(last|max|total) page$")
_TOTAL = re.compile(
    r"total|\bcount$|rowcount|\b(num|number|nb)( of)? (found|hits|results|records|items|rows)"
)
_SIZE = re.compile(r"(^|\b)(limit|per ?page|page ?size|max ?results|top|take)$|^size$")
_NUMBER = re.compile(r"(current )?page( number| index)?|skip|start( at| index)?")
_SOMETHING_ELSE = re.compile(
    r"\b(prev|previous|before|self|sync|delta|rate|ratelimit|quota|credits?|retry|errors?|cache|nextjs)\b"
    r"|^(?!next).*\b(requests?|time|timezone|utc|gmt|ms$|date|duration|amount|price|cost)\b"
    r"|(?<!start) at$"
)


@dataclass(frozen=True)
class Sign:
    kind: Kind
    place: Place
    path: str  # JMESPath in the body; otherwise the name of the header or parameter.
    value: Any

    def __str__(self) -> str:
        name = f"the header {self.path}" if self.place == "header" else self.path
        if self.place == "request":
            return f"it is as long as the request's {name}"
        # A pointer is not quoted: it may hold the key, or a person's address.
        return f"it has {name}" if self.kind == "pointer" else f"{name} is {str(self.value).lower():.20}"


def signs_of_more(
    *, body: Any, rows: int, headers: Mapping[str, str] | None = None, asked: Mapping[str, Any] | None = None
) -> list[Sign]:
    """The surest first. `rows` is how many records came; `asked` holds the request's parameters."""
    found: list[Sign] = []
    is_denied = is_explained = False
    for place, path, name, value in _fields(body, headers or {}, asked or {}):
        number = whole_number(value)
        if _SIZE.search(name) and number:
            is_explained |= number > rows and place != "request"  # A server may cap what is asked.
            found += [Sign("hint", place, path, value)] if number == rows else []
        elif place == "request":
            continue
        elif (says_more := _says_more(name, value)) is not None:
            # A bare "done" may be about a job, not about the listing.
            is_denied |= not says_more and bool(re.search("more|next|last", name))
            is_explained |= not says_more
            found += [Sign("flag", place, path, value)] if says_more else []
        elif number is not None and _PAGES.search(name):
            is_denied |= number <= 1 and "last" not in name
            is_explained |= number <= 1
            found += [Sign("pages", place, path, value)] if number > 1 else []
        elif number is not None and _TOTAL.search(name):
            is_explained |= number <= rows and "total" in name
            found += [Sign("total", place, path, value)] if number > rows else []
        elif _NUMBER.fullmatch(name) and number is not None:
            found.append(Sign("hint", place, path, value))
        elif _POINTER.search(name) and not name.startswith(("current", "start", "first")):
            is_echo = number is not None and "offset" in name and "next" not in name
            is_explained |= not (value or is_echo)
            found += [Sign("hint" if is_echo else "pointer", place, path, value)] if value or is_echo else []
    kinds: list[Kind] = ["flag", "pointer", "pages", "total", "hint"]
    if is_denied:  # Many APIs name a cursor on their last page too.
        kinds = ["flag", "pages"]
    elif is_explained or not rows:
        kinds.remove("hint")
    return [sign for kind in kinds for sign in found if sign.kind == kind]


def whole_number(value: Any) -> int | None:
    text = str(value) if isinstance(value, str | int) else ""
    return int(text) if text.isdecimal() and len(text) < 19 else None


def flag(value: Any) -> bool | None:
    return {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower())


def _says_more(name: str, value: Any) -> bool | None:
    """None unless this field is a yes or a no about further pages."""
    said = flag(value) if whole_number(value) is None or re.search("has|more", name) else None
    if said is None:
        return None
    if _END.fullmatch(name):
        return not said
    return said if _MORE.search(name) else None


def _fields(
    body: Any, headers: Mapping[str, str], asked: Mapping[str, Any]
) -> Iterator[tuple[Place, str, str, Any]]:
    """Each value outside the lists, with its name as lower-case words."""
    named: list[tuple[Place, str, str, Any]] = [("body", *leaf) for leaf in _leaves(body)]
    named += [("request", *leaf) for leaf in _leaves(asked)]
    for header, text in headers.items():
        if header == "link":
            named += [("header", header, "next", link[1])] if (link := NEXT_LINK.search(text)) else []
        elif header == "content-range":
            named.append(("header", header, "total", text.rpartition("/")[2]))
        else:
            named.append(("header", header, _words(header).removeprefix("x "), text))
    return (field for field in named if not _SOMETHING_ELSE.search(field[2]))


def _leaves(node: Any, path: str = "", inherited: str = "", depth: int = 0) -> Iterator[tuple[str, str, Any]]:
    if not isinstance(node, Mapping) or depth == MAX_DEPTH:
        return
    for key, value in node.items():
        step = key if key.isascii() and key.isidentifier() else msgspec.json.encode(key).decode()
        here, name = f"{path}.{step}" if path else step, f"{inherited} {_words(key)}".strip()
        if name in ("links", "link") and isinstance(value, list):
            for link in value:
                if isinstance(link, dict) and link.get("rel") == "next":
                    target = "href" if "href" in link else "url"
                    yield f"{here}[?rel=='next'].{target} | [0]", "next", link.get(target)
        elif isinstance(value, dict) and not name.startswith("last evaluated"):
            # As in paging.next.after and total.value, where the outer name carries the meaning.
            is_meaningful = re.fullmatch(r"next( page)?|total|prev|previous|self|rate ?limit", name)
            yield from _leaves(value, here, name if is_meaningful else "", depth + 1)
        elif not isinstance(value, list):
            yield here, name, value


def _words(name: str) -> str:
    return " ".join(_WORD.findall(name[:100])).lower()

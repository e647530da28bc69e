"""What a first answer suggests about an API: where its records are, their id, and how it may page.

These are guesses, the likeliest first. `paging.services.proving` believes one only after reading page two.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from core.connections import paths, samples
from paging.rules.signs import Sign
from paging.rules.styles import USUAL_HAS_MORE, USUAL_TOTAL, Paging

MAX_DEPTH = 5
SIZE_PARAMS = ("limit", "per_page", "page_size", "pageSize")

_USUAL_LISTS = {"data", "items", "results", "records", "value", "rows", "edges", "nodes", "hits", "elements"}
_OTHER_LISTS = {"errors", "warnings", "links", "included", "includes", "facets", "columns", "fields", "meta"}
_CURSOR_PARAMS = (
    "cursor",
    "after",
    "page_token",
    "pageToken",
    "start_cursor",
    "pagination_token",
    "starting_after",
    "next",
)
_LAST_ID_PARAMS = ("starting_after", "after", "since_id", "after_id")
_PAGE_PARAMS = ("page", "page_number", "pageNumber")
_OFFSET_PARAMS = ("offset", "skip", "start", "$skip", "_skip", "startAt")
_ID_NAME = re.compile(r"(\w{3,}?)??(id|uuid|guid|gid|sid|key)")
_PAGE_NAME = re.compile(r"(current )?page( number| index| num| no)?")
_OFFSET_NAME = re.compile(r"offset|skip|start( at| index)?")


def record_lists(body: Any) -> list[str]:
    """The paths to the lists that may hold the records."""

    def rank(found: tuple[str, tuple[str, ...], list[Any]]) -> tuple[bool, bool, bool, int, int]:
        _, names, items = found
        keys = {name.lower().lstrip("_") for name in names}
        is_usual = bool(names) and names[-1].lower() in _USUAL_LISTS
        return bool(keys & _OTHER_LISTS), not items, not is_usual, -len(items), len(names)

    return [path or "@" for path, _, _ in sorted(_lists(body, "", ()), key=rank)]


def record_ids(records: Sequence[Any], *, list_path: str = "") -> list[str]:
    """The paths to fields that are named like an id, and differ in every record."""
    kind = "".join(samples.words(list_path.rpartition(".")[2]))
    fields = samples.fields_of(records)
    tops = {field.names[0] for field in fields.values()}
    wrappers = tops if len(tops) == 1 else {"node", "sys"}
    ranks = {}
    for path, field in fields.items():
        named = _ID_NAME.fullmatch("".join(samples.words(field.names[-1])))
        is_own = len(field.names) == 1 or (len(field.names) == 2 and field.names[0] in wrappers)
        if named and is_own and len(field.values) == len(records):
            of_what = named[1] or ""
            ranks[path] = bool(of_what), not kind.startswith(of_what[:-1]), named[2] != "id"
    return sorted(ranks, key=ranks.__getitem__)


def pagings(
    *,
    body: Any,
    signs: Sequence[Sign],
    last_id: str,
    asked: Mapping[str, Any],
    has_body: bool,
    told: Mapping[str, Any],
) -> list[Paging]:
    """`last_id` is the path to the last record's id, or "". `asked` holds the request's parameters.

    `told` is as much of the paging as the operator has given. The rest is guessed.
    """
    pointers = [sign for sign in signs if sign.kind == "pointer"]
    links = [sign for sign in pointers if str(sign.value).startswith(("http://", "https://", "/", "?"))]
    tokens = [sign for sign in pointers if "://" not in str(sign.value) and type(sign.value) in (str, int)]
    names = [*asked, *(_own_name(sign) for sign in signs if sign.place == "body")]
    named = list(_numbered(names))
    usual = list(_numbered([*_PAGE_PARAMS[:1], *_OFFSET_PARAMS[:1]]))
    by_id = [{"style": "token", "next": last_id, "param": name} for name in _LAST_ID_PARAMS if last_id]
    guesses = [
        *({"style": "link_header"} for sign in pointers if (sign.place, sign.path) == ("header", "link")),
        *(
            {"style": "url", **_found_at(sign)}
            for sign in links
            if sign.path != "link" or sign.place == "body"
        ),
        *(guess for sign in tokens for guess in _named_after(sign)),
        *named,
        *(
            {"style": "token", "param": name, **_found_at(sign)}
            for sign in tokens[:1]
            for name in _CURSOR_PARAMS
        ),
        *usual,
    ]
    if signs:
        guesses += [*by_id[:1], *_numbered([*_PAGE_PARAMS, *_OFFSET_PARAMS]), *by_id[1:]]
    if has_body:
        guesses = [placed for guess in guesses for placed in _in_body_too(guess, asked)]
    if told:
        fitting = [guess for guess in [*guesses, *by_id] if guess["style"] == told["style"]]
        guesses = [dict(told), *(guess | dict(told) for guess in fitting)]
    found = []
    for guess in guesses:
        with suppress(ValueError):  # It is incomplete, or has a name that no header or path can have.
            found.append(Paging(**guess, **ends(body, signs, style=guess["style"])))
    return list(dict.fromkeys(found))


def ends(body: Any, signs: Sequence[Sign], *, style: str) -> dict[str, Any]:
    """Where the answer says whether more follows and how many there are, if not under the usual names."""
    said = [(sign, " ".join(samples.words(_own_name(sign)))) for sign in signs if sign.place == "body"]
    more = [sign.path for sign, name in said if sign.kind == "flag" and re.search("more|next", name)]
    if style == "page":  # Past the last page, some APIs refuse and some repeat it.
        numbers = [(sign, name) for sign, name in said if type(sign.value) is int]
        first = [sign.path for sign, name in numbers if _PAGE_NAME.fullmatch(name) and sign.value == 1]
        more += [f"{page} < {sign.path}" for sign, _ in numbers if sign.kind == "pages" for page in first]
    totals = [sign.path for sign, name in said if sign.kind == "total" and "total" in name]
    return ({"has_more": more[0]} if more and paths.pick(USUAL_HAS_MORE, body) is None else {}) | (
        {"total": totals[0]} if len(totals) == 1 and paths.pick(USUAL_TOTAL, body) is None else {}
    )


def in_words(paging: Paging) -> str:
    found = f"the header {paging.next_header}" if paging.next_header else paging.next
    sent = f"“{paging.param}” in the {paging.send_in}"
    return {
        "token": f"The cursor in {found} is sent back as {sent}.",
        "url": f"The next page's address is in {found}.",
        "link_header": "The next page's address is in the Link header.",
        "page": f"The page's number is sent as {sent}.",
        "offset": f"The number of records to skip is sent as {sent}.",
        "none": "You said that one page is always the whole list.",
        "": "Nothing suggests a second page. If that changes, a run fails and says so.",
    }[paging.style]


def _lists(node: Any, path: str, names: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...], list[Any]]]:
    if isinstance(node, list) and all(isinstance(item, dict | list) for item in node):
        yield path, names, node
    elif isinstance(node, dict) and len(names) < MAX_DEPTH:
        for key, child in node.items():
            yield from _lists(child, samples.step(path, key), (*names, key)) if key else ()


def _own_name(sign: Sign) -> str:
    return sign.path.rpartition(".")[2].strip('"')


def _found_at(sign: Sign) -> dict[str, Any]:
    return {"next_header" if sign.place == "header" else "next": sign.path}


def _named_after(sign: Sign) -> Iterator[dict[str, Any]]:
    """An answer's `nextPageToken` mostly goes back as `pageToken`, or else under its own name."""
    name, token = _own_name(sign), {"style": "token", **_found_at(sign)}
    shorter = re.sub(
        r"(?i)next[-_]?(.?)", lambda rest: rest[1] if name[0].isupper() else rest[1].lower(), name
    )
    if sign.place == "header":
        yield from (token | {"param": each, "send_in": "header"} for each in (shorter, name))
        yield token | {"param": shorter.removeprefix("x-").replace("-", "_") or "cursor"}
    elif re.fullmatch(r"(?i)(end|after)_?cursor", name):
        yield token | {"param": "after"}
    else:
        yield from (token | {"param": each} for each in (shorter.lstrip("_") or "cursor", name.lstrip("_")))


def _numbered(names: Sequence[str]) -> Iterator[dict[str, Any]]:
    for name in names:
        plain = " ".join(samples.words(name))
        if _PAGE_NAME.fullmatch(plain):
            yield {"style": "page", "param": "page" if plain == "current page" else name}
        elif _OFFSET_NAME.fullmatch(plain):
            yield {"style": "offset", "param": name} | ({"start": 1} if plain == "start index" else {})


def _in_body_too(guess: dict[str, Any], asked: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """A POST mostly takes its position in the body, perhaps in one of the objects there."""
    if "param" in guess and "send_in" not in guess:
        holders = [name for name, value in asked.items() if isinstance(value, dict)]
        for holder in ["", *holders[:1], *(["variables"] if "query" in asked else [])]:
            yield guess | {"send_in": "body", "param": f"{holder}.{guess['param']}".lstrip(".")}
    yield guess

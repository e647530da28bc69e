"""What a cell holds, and how a message shows it. The patterns match simplified text."""

import re
from collections.abc import Iterable

from core.text.emails import parse_addresses

# Excel writes TRUE and FALSE in its user's language.
_YES = re.compile(
    "true|yes|y|wahr|vrai|verdadero|verdadeiro|vero|waar|sant|sand|sann|tosi|prawda|pravda|igaz|doğru|истина"
    "|ja|oui|s[iíì]|sim|tak|да"
)
_NO = re.compile(
    "false|no|n|falsch|faux|falso|onwaar|falskt?|usann|epätosi|fałsz|nepravda|hamis|yanl[iı]ş|ложь"  # noqa: RUF001
    "|nein|non|nee|nej|nei|não|nie|нет"
)
_MARKS = {"1", "x", "✓", "✔", "✅", "☑"}
TICKED = re.compile("|".join([_YES.pattern, *_MARKS, "t", "on", "checked"]))
# Databases write a date that is not set as zeros, and Excel as day 0 of January 1900.
UNTICKED = re.compile(rf"{_NO.pattern}|f|off|unchecked|never|[0 ]+|(00? 0?1|0?1 00?) 1900")
BLANK = {"", "n a", "na", "none", "null", "nan", "no value"}
_PUNCTUATION = re.compile(rf"[^\w{''.join(_MARKS)}]+|_+")


def simplify(text: str) -> str:
    """Drop the case, spacing and punctuation by which headings and values vary."""
    return " ".join(_PUNCTUATION.sub(" ", text).casefold().split())


def are_yes_and_no(values: set[str]) -> bool:
    """Whether a column's simplified values may be flags, even if one of the two words is not known."""
    filled = values - BLANK
    if filled <= _MARKS | {"0"}:
        return len(values) > 1 and not filled.isdisjoint(_MARKS)
    known = {value for value in filled if _YES.fullmatch(value) or _NO.fullmatch(value)}
    unreadable = {value for value in filled if not any(map(str.isascii, value))}
    return known == filled or (len(filled) == 2 and bool(known or unreadable))


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def quoted(text: str) -> str:
    """A cell as a message may show it: short, and on one line."""
    return f"“{printable(text[:100])}{'…' if len(text) > 100 else ''}”"


def listed(names: Iterable[str]) -> str:
    return ", ".join([quoted(name) for name in names if name][:20]) or "none"


def has_address(cells: Iterable[str]) -> bool:
    return any(parse_addresses(cell) for cell in cells)

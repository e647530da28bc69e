"""Dates and numbers as spreadsheets write them. Where there are two readings, the whole column decides."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta, tzinfo
from enum import StrEnum

from django.utils.dates import MONTHS

from core.tables.cells import quoted
from core.text.values import is_count

YEARS_AHEAD = 20  # A two-digit year further ahead than this is of the last century.
MOST_COUNTS = 10_000

_TIME = re.compile(
    r"[ ,T]+(?:at )?(\d{1,2}):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?(?:([ap])\.?m\.?)?$", re.IGNORECASE
)
_YEAR_LAST = re.compile(r"(\d{1,2})[./-] ?(\d{1,2})[./-] ?(\d{4}|\d\d)")
_YEAR_FIRST = re.compile(r"(\d{4})[./-](\d{1,2})[./-](\d{1,2})")
_WEEKDAY, _DAY, _MONTH = r"(?:[a-z]+, )?", r"(?P<day>\d{1,2})(?:st|nd|rd|th|\.)?", r"(?P<month>[a-z]{3,9})\.?"
_IN_WORDS = [
    re.compile(rf"{_WEEKDAY}{first}[ -]{second},?[ -](?P<year>\d{{4}}|\d\d)")
    for first, second in ((_DAY, _MONTH), (_MONTH, _DAY))
]
_SERIAL = re.compile(
    r"[1-6]\d{4}"
)  # A date that has lost its format: days since _DAY_ZERO, from 1927 to 2091.
_DAY_ZERO = date(1899, 12, 30)
_NARROWED = {0xFEE0 + code: code for code in range(0x21, 0x7F)}  # Full-width digits and signs.
_AROUND_AMOUNT = re.compile(r"[$€£¥₹] ?| [$€£¥₹]")
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")  # As accountants write it.


class Notation(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"
    POINT = "point"
    COMMA = "comma"


DATES = (Notation.DAY_FIRST, Notation.MONTH_FIRST)
NUMBERS = (Notation.POINT, Notation.COMMA)
LABELS = {
    Notation.DAY_FIRST: "day first",
    Notation.MONTH_FIRST: "month first",
    Notation.POINT: "with a decimal point",
    Notation.COMMA: "with a decimal comma",
}
_AMOUNTS = {
    notation: re.compile(
        rf"([+-]?)([1-9]\d{{0,2}}(?:[{groups} '\u2019]\d{{3}})+"
        rf"|[1-9]\d?(?:,\d\d)+,\d{{3}}|\d*)(?:[{mark}](\d+))?"
    )
    for notation, groups, mark in ((Notation.POINT, ",", "."), (Notation.COMMA, ".", ","))
}


def read(text: str, notation: Notation, *, zone: tzinfo, this_year: int) -> str | None:
    """As the mappings expect it, or None if it is not written this way. A time is one in `zone`."""
    text = " ".join(text.translate(_NARROWED).lower().split())
    if notation in NUMBERS:
        return _amount(text, notation)
    with suppress(ValueError):
        clock = _TIME.search(text)
        day = _day(text[: clock.start()] if clock else text, notation, this_year)
        return datetime.combine(day, _time(clock), zone).isoformat()
    return None


@dataclass
class Evidence:
    """What the values of one column say about its notation."""

    choices: tuple[Notation, Notation]
    zone: tzinfo
    this_year: int
    proofs: dict[Notation, str] = field(default_factory=dict)  # A value that can only be read that way.
    doubt: str = ""  # A value that means something else in each.
    counts: set[str] = field(default_factory=set)  # Among dates, some that may be times since 1970.

    def weigh(self, values: Iterable[str]) -> None:
        for value in dict.fromkeys(values):
            first, second = self._readings(value)
            if self.choices == DATES and not first and is_count(value) and len(self.counts) < MOST_COUNTS:
                self.counts.add(value)
            if first and second and first != second:
                self.doubt = self.doubt or value
            elif first != second:
                self.proofs.setdefault(self.choices[0 if first else 1], value)

    @property
    def verdict(self) -> Notation | None:
        """None if only the operator can tell."""
        if len(self.proofs) == 1:
            return next(iter(self.proofs))
        return None if self.proofs or self.doubt else self.choices[0]

    @property
    def options(self) -> dict[str, str]:
        """Each notation, with what it would make of this column."""
        options = {}
        for index, notation in enumerate(self.choices):
            example = self.doubt or self.proofs[notation]
            meaning = self._readings(example)[index] or ""
            if notation in DATES:
                day = datetime.fromisoformat(meaning)
                meaning = f"{day.day} {day:%B %Y}"
            elif "." in meaning:
                meaning = f"a fraction, {meaning}"
            options[notation.value] = f"{LABELS[notation].capitalize()}: {quoted(example)} is {meaning}"
        return options

    def _readings(self, value: str) -> list[str | None]:
        return [read(value, each, zone=self.zone, this_year=self.this_year) for each in self.choices]


def _amount(text: str, notation: Notation) -> str | None:
    text = _AROUND_AMOUNT.sub("", text).replace("\N{MINUS SIGN}", "-")
    if negative := _NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    amount = _AMOUNTS[notation].fullmatch(text)
    if not amount or not (amount[2] or amount[3]):
        return None
    whole = "".join(filter(str.isdecimal, amount[2])) or "0"
    return amount[1] + whole + (f".{amount[3]}" if amount[3] else "")


def _day(text: str, notation: Notation, this_year: int) -> date:
    """Raises ValueError."""
    if _SERIAL.fullmatch(text):
        return _DAY_ZERO + timedelta(days=int(text))
    if parts := _YEAR_FIRST.fullmatch(text):
        return date(*map(int, parts.groups()))
    if parts := _YEAR_LAST.fullmatch(text):
        day, month = (parts[1], parts[2]) if notation is Notation.DAY_FIRST else (parts[2], parts[1])
        return date(_year(parts[3], this_year), int(month), int(day))
    if parts := _IN_WORDS[0].fullmatch(text) or _IN_WORDS[1].fullmatch(text):
        [number] = [number for number, name in MONTHS.items() if name.lower().startswith(parts["month"])]
        return date(_year(parts["year"], this_year), number, int(parts["day"]))
    raise ValueError(text)


def _year(digits: str, this_year: int) -> int:
    latest = this_year + YEARS_AHEAD
    return int(digits) if len(digits) == 4 else latest - (latest - int(digits)) % 100


def _time(clock: re.Match[str] | None) -> time:
    if not clock:
        return time()
    hour = int(clock[1]) % 12 + 12 * (clock[4] == "p") if clock[4] else int(clock[1])
    return time(hour, int(clock[2]), int(clock[3] or 0))

"""Rates and durations, read as people type them and written in one short form."""

import re
from dataclasses import dataclass
from datetime import timedelta

MAX_COUNT = 1_000_000_000
MAX_SPAN = timedelta(days=3650)
MAX_TEXT = 60

_UNITS = {
    spelling: timedelta(**{unit: 1})
    for unit, spellings in {
        "milliseconds": "ms millisecond milliseconds",
        "seconds": "s sec secs second seconds",
        "minutes": "m min mins minute minutes",
        "hours": "h hr hrs hour hours",
        "days": "d day days",
        "weeks": "w wk week weeks",
    }.items()
    for spelling in spellings.split()
}
_NAMES = {"d": "day", "h": "hour", "m": "minute", "s": "second", "ms": "millisecond"}
_PART = re.compile(r"([0-9]+(?:\.[0-9]{1,2})?)? *([a-z]+) *")
_RATE = re.compile(
    r"([0-9]{1,3}(?:[, _][0-9]{3})+|[0-9]+) *(k)? *(?:/|per |every |each |in |an? ) *(?:an? )?(.+)"
)


class Span(timedelta):
    """A duration that prints as it would be typed."""

    def __str__(self) -> str:
        return format_span(self)

    @classmethod
    def of(cls, value: timedelta) -> "Span":
        return cls(value.days, value.seconds, value.microseconds)


@dataclass(frozen=True, slots=True)
class Rate:
    """At most `count` in any rolling `window`."""

    count: int
    window: timedelta

    def __str__(self) -> str:
        return f"{self.count}/{format_span(self.window)}"

    @property
    def in_words(self) -> str:
        return f"{self.count:,} per {period_in_words(self.window)}"


class Rates(tuple[Rate, ...]):
    def __str__(self) -> str:
        return ", ".join(map(str, self))

    @property
    def in_words(self) -> str:
        return ", ".join(rate.in_words for rate in self)


def format_span(span: timedelta) -> str:
    for unit in ("d", "h", "m", "s"):
        if span and not span % _UNITS[unit]:
            return f"{span // _UNITS[unit]}{unit}"
    return f"{span // _UNITS['ms']}ms" if span else "0s"


def span_in_words(span: timedelta) -> str:
    """For people: "5 minutes", "1 hour". `parse_span` reads it back."""
    short = format_span(span)
    count = int(short.rstrip("dhms"))
    return f"{count} {_NAMES[short.removeprefix(str(count))]}{'' if count == 1 else 's'}"


def period_in_words(span: timedelta) -> str:
    """To follow "per" or "the last": "5 minutes", "hour"."""
    return span_in_words(span).removeprefix("1 ")


def parse_span(text: str) -> Span:
    """Reads "27d", "90 minutes" or "1h 30m". Raises ValueError naming what is wrong."""
    typed = re.sub(r"^an? ", "", _tidy(text))
    parts = list(_PART.finditer(typed))
    if not parts or "".join(part[0] for part in parts) != typed:
        raise ValueError(f"“{text}” is not a duration. Type a number and a unit, such as 30s, 5m, 2h or 7d.")
    seconds = 0.0
    for number, unit in (part.groups() for part in parts):
        if unit not in _UNITS:
            raise ValueError(f"“{unit}” is not a unit of time. Use seconds, minutes, hours, days or weeks.")
        seconds += float(number or 1) * _UNITS[unit].total_seconds()
    if seconds > MAX_SPAN.total_seconds():
        raise ValueError(f"“{text}” is too long. The most is {format_span(MAX_SPAN)}.")
    return Span(milliseconds=round(seconds * 1000))


def parse_rate(text: str) -> Rate:
    """Reads "500/1h", "500 per hour" or "1,000/day". Raises ValueError naming what is wrong."""
    match = _RATE.fullmatch(_tidy(text))
    if not match:
        raise ValueError(f"“{text}” is not a rate. Type a whole number and a time, such as 500/hour.")
    count = int(re.sub(r"\D", "", match[1])) * (1000 if match[2] else 1)
    if not 1 <= count <= MAX_COUNT:
        raise ValueError(f"The count in “{text}” must be between 1 and {MAX_COUNT:,}.")
    window = parse_span(match[3])
    if window < timedelta(seconds=1):
        raise ValueError(f"The time in “{text}” must be at least one second.")
    return Rate(count, window)


def parse_rates(text: str) -> Rates:
    """Several rates, shortest window first."""
    # A rate ends in a letter, which tells the comma between two rates from the one in 1,000.
    parts = re.split(r"[;\n]|(?<=[a-zA-Z]) *,| and ", text)
    rates = {parse_rate(part.strip()) for part in parts if part.strip()}
    return Rates(sorted(rates, key=lambda rate: (rate.window, rate.count)))


def _tidy(text: str) -> str:
    if len(text) > MAX_TEXT:
        raise ValueError(f"“{text[:20]}…” is too long for a rate or a duration.")
    return " ".join(text.lower().split())

"""Keys, numbers and moments as others spell them. An ambiguous spelling is refused, never guessed."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

_NUMBER = re.compile(
    r"[+-]?(?:[0-9]{1,3}(?:,[0-9]{3}){1,9}|[0-9]{1,30})(?:\.[0-9]{1,30})?(?:[eE][+-]?[0-9]{1,2})?"
)
_COUNT = re.compile(r"-?[0-9]{1,19}(?:\.[0-9]{1,9})?")
_ISO_DAY = re.compile(r"[0-9]{8}")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEARS = range(1800, 2300)  # A count that leads elsewhere is in another unit.


def normalize_key(text: str) -> str:
    return " ".join(text.lower().split())


def parse_number(text: str) -> Decimal:
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"“{text[:60]}” is not a number.")
    return Decimal(text.replace(",", ""))


def parse_moment(text: str, *, unit: str = "") -> datetime:
    """Reads ISO 8601, or a count since 1970 in `unit`: seconds or milliseconds. With no zone, it is UTC."""
    if _COUNT.fullmatch(text) and (unit or not _ISO_DAY.fullmatch(text)):
        return _counted(text, unit or _only_unit(text))
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC)
    raise ValueError(f"“{text[:60]}” is not a date. Expected 2027-01-31 or 2027-01-31T09:00:00Z.")


def _counted(text: str, unit: str) -> datetime:
    with suppress(OverflowError):
        if (moment := _EPOCH + timedelta(**{unit: float(text)})).year in _YEARS:
            return moment
    raise ValueError(f"“{text}” is not a date in {unit} since 1970. Check the mapping's time unit.")


def _only_unit(text: str) -> str:
    """For a date from 1973 to 2100, which in the other unit is past the year 5000 or in early 1970."""
    count = float(text)
    if abs(count) >= 10**11:
        return "milliseconds"
    if 10**8 <= count < 4_102_444_800:
        return "seconds"
    raise ValueError(f"“{text}” may be seconds or milliseconds. Set the mapping's time unit.")

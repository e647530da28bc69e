"""Keys, numbers and moments as others spell them. An ambiguous spelling is refused, never guessed."""

import re
from collections import Counter
from collections.abc import Iterable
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
_NEVER = 253_402_300_799  # The end of 9999 in seconds, which as milliseconds would pass for 1978.
_NOT_SECONDS = "neither"  # Speaks against seconds, but is too odd to vouch for milliseconds.


def normalize_key(text: str) -> str:
    return " ".join(text.lower().split())


def parse_number(text: str) -> Decimal:
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"“{text[:60]}” is not a number.")
    return Decimal(text.replace(",", ""))


def is_count(text: str) -> bool:
    return bool(_COUNT.fullmatch(text))


def parse_moment(text: str, *, unit: str = "") -> datetime:
    """Reads ISO 8601, or a count since 1970 in `unit`: seconds or milliseconds. With no zone, it is UTC."""
    if is_count(text) and unit:
        return _counted(text, unit)
    if is_count(text) and not _ISO_DAY.fullmatch(text):
        raise ValueError(f"“{text}” may be seconds or milliseconds. Set the mapping's time unit.")
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC)
    raise ValueError(f"“{text[:60]}” is not a date. Expected 2027-01-31 or 2027-01-31T09:00:00Z.")


def _counted(text: str, unit: str) -> datetime:
    with suppress(OverflowError):
        if (moment := _EPOCH + timedelta(**{unit: float(text)})).year in _YEARS:
            return moment
    raise ValueError(f"“{text}” is not a date in {unit} since 1970. Check the mapping's time unit.")


def unit_of_column(texts: Iterable[str]) -> str:
    """The unit of the counts among `texts`, or "" if they leave a doubt. A few strays leave none."""
    readings = Counter(_telling(float(text)) for text in set(texts) if is_count(text))
    del readings[None]
    against = {"seconds": readings.total() - readings["seconds"], "milliseconds": readings["seconds"]}
    for unit, strays in against.items():
        if strays < readings[unit] and strays <= max(1, readings[unit] // 10):
            return unit
    return ""


def _telling(count: float) -> str | None:
    """What a count says of its column. Near 1970 it says nothing."""
    if abs(count) < 10**8 or abs(count - _NEVER) < 2 * 86_400:
        return None
    if abs(count) < 10**10:  # 1973 to 2286, or else within four months of 1970.
        return "seconds"
    return "milliseconds" if 10**11 <= abs(count) < 10**13 else _NOT_SECONDS

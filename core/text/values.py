"""Keys, numbers and moments as others spell them. An ambiguous spelling is refused, never guessed."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

_NUMBER = re.compile(
    r"[+-]?(?:[0-9]{1,3}(?:,[0-9]{3}){1,9}|[0-9]{1,30})(?:\.[0-9]{1,30})?(?:[eE][+-]?[0-9]{1,2})?"
)
_EPOCH = re.compile(r"[0-9]{9,13}")
_EPOCH_MILLISECONDS = 10**11


def normalize_key(text: str) -> str:
    return " ".join(text.lower().split())


def parse_number(text: str) -> Decimal:
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"“{text[:60]}” is not a number.")
    return Decimal(text.replace(",", ""))


def parse_moment(text: str) -> datetime:
    """Reads ISO 8601, or seconds or milliseconds since 1970. With no zone given, it is UTC."""
    with suppress(ValueError):
        if _EPOCH.fullmatch(text):
            number = int(text)
            return datetime.fromtimestamp(number / 1000 if number >= _EPOCH_MILLISECONDS else number, UTC)
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC)
    raise ValueError(f"“{text[:60]}” is not a date. Expected 2027-01-31 or 2027-01-31T09:00:00Z.")

"""Turns a record from a vendor or source into HubSpot property values."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from core.connections import paths
from core.models import FieldMapping, Transform
from core.text.values import parse_moment, parse_number

_FIRST_AMOUNT = re.compile(r"(\d[\d,]{0,14}(?:\.\d{1,3})?)\s*([km])?\b", re.IGNORECASE)


@dataclass
class Mapped:
    values: dict[str, str] = field(default_factory=dict)  # Never an empty one, which would clear a property.
    problems: dict[str, str] = field(default_factory=dict)  # Property: why it has no value.


def map_record(mappings: Iterable[FieldMapping], record: Any) -> Mapped:
    """One bad value does not cost the others. Of two mappings to a property, the first with a value wins."""
    mapped = Mapped()
    for mapping in mappings:
        if mapping.property not in mapped.values:
            try:
                if value := _value(mapping, paths.pick(mapping.path, record)):
                    mapped.values[mapping.property] = value
                    mapped.problems.pop(mapping.property, None)
            except ValueError as error:
                mapped.problems[mapping.property] = str(error)
    return mapped


def changes(
    mappings: Iterable[FieldMapping], values: Mapping[str, str], *, current: Mapping[str, str]
) -> dict[str, str]:
    """The values to write over `current`: those that differ, and either overwrite or fill a blank."""
    blanks_only = {mapping.property for mapping in mappings if not mapping.overwrite}
    return {
        name: value
        for name, value in values.items()
        if value != current.get(name) and not (name in blanks_only and current.get(name, "").strip())
    }


def _value(mapping: FieldMapping, found: Any) -> str:
    if isinstance(found, list):
        return ";".join(filter(None, (_single_value(mapping, item) for item in found)))
    return _single_value(mapping, found)


def _single_value(mapping: FieldMapping, found: Any) -> str:
    if isinstance(found, dict | list) and found:
        raise ValueError(f"{mapping.path} holds a structure, not a value.")
    if found is None or isinstance(found, dict | list):
        return ""
    text = str(found).lower() if isinstance(found, bool) else str(found).strip()
    for theirs, ours in mapping.value_map.items():
        if theirs.casefold() == text.casefold():
            return ours
    if text and mapping.time_unit:
        text = parse_moment(text, unit=mapping.time_unit).isoformat()
    return _transformed(mapping, text) if text and mapping.transform else text


def _transformed(mapping: FieldMapping, text: str) -> str:
    match mapping.transform:
        case Transform.INTEGER:
            return str(int(parse_number(text)))
        case Transform.HEADCOUNT:
            return _headcount(text)
        case Transform.PREFIX:
            return text if text.startswith((mapping.prefix, "https://", "http://")) else mapping.prefix + text
        case Transform.TITLE:
            return re.sub(r"(?<![\w'\u2019])\w", lambda initial: initial[0].upper(), text)
        case _:
            return parse_moment(text, unit=mapping.found_time_unit).date().isoformat()


def _headcount(text: str) -> str:
    """The number, or the lower end of a range such as 201-500 or 10K-50K. Vendors send 0 for unknown."""
    amount = _FIRST_AMOUNT.search(text)
    if not amount:
        raise ValueError(f"“{text[:60]}” is not a number or a range.")
    scale = {"k": 1000, "m": 1_000_000}.get((amount[2] or "").lower(), 1)
    count = int(Decimal(amount[1].replace(",", "")) * scale)
    return str(count) if count else ""

"""HubSpot's property definitions: reading them, creating our own, and fitting values to them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from django.core.cache import cache
from redis import RedisError

from core.connections import time_units
from core.connections.mappings import Mapped
from core.models import FieldMapping
from core.text.values import parse_moment, parse_number
from portal.client import Api, HubSpot, Rejected

GROUP = {"name": "spillway", "label": "Spillway"}
CACHE_SECONDS = 60
MAX_TEXT = 65_536

_FIELD_TYPES = {"string": "text", "number": "number", "datetime": "date", "enumeration": "select"}
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "on", "checked"), "true"),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "off", "unchecked"), "false"),
}


@dataclass(frozen=True)
class Definition:
    name: str
    label: str
    type: str = "string"
    options: Mapping[str, str] = field(default_factory=dict)  # Internal value: label.
    takes_several: bool = False
    is_read_only: bool = False
    is_unique: bool = False


def definitions(hubspot: HubSpot, object_type: str, *, fresh: bool = False) -> dict[str, Definition]:
    """By name, at most a minute old. Raises HubSpotError."""
    key = f"hubspot:properties:{Api.PROPERTIES.path(object_type)}"
    with suppress(RedisError):
        if not fresh and (cached := cache.get(key)):
            return cached
    found = {
        item["name"]: _definition(item) for item in hubspot.get(Api.PROPERTIES.path(object_type))["results"]
    }
    with suppress(RedisError):
        cache.set(key, found, CACHE_SECONDS)
    return found


def ensure(hubspot: HubSpot, object_type: str, wanted: Sequence[Definition]) -> dict[str, Definition]:
    """Create those of `wanted` that are missing, and return all definitions. Raises HubSpotError."""
    existing = definitions(hubspot, object_type)
    missing = [definition for definition in wanted if definition.name not in existing]
    if not missing:
        return existing
    _create(hubspot, Api.PROPERTIES.path(object_type, "groups"), GROUP)
    for definition in missing:
        options = [
            {"value": value, "label": label, "displayOrder": order, "hidden": False}
            for order, (value, label) in enumerate(definition.options.items())
        ]
        body = {
            "name": definition.name,
            "label": definition.label,
            "groupName": GROUP["name"],
            "type": definition.type,
            "fieldType": _FIELD_TYPES[definition.type],
            **({"hasUniqueValue": True} if definition.is_unique else {}),
        }
        _create(hubspot, Api.PROPERTIES.path(object_type), body | ({"options": options} if options else {}))
    return definitions(hubspot, object_type, fresh=True)


def dates_among(known: Mapping[str, Definition]) -> set[str]:
    return {name for name, definition in known.items() if definition.type in ("date", "datetime")}


def coerce(
    values: Mapping[str, str], known: Mapping[str, Definition], mappings: Iterable[FieldMapping] = ()
) -> Mapped:
    """Each value as HubSpot spells its property's type. One that cannot fit becomes a problem.

    `mappings`, which gave the values, know the unit of a date that is a number.
    """
    fitted, units = Mapped(), time_units.by_property(mappings)
    for name, value in values.items():
        try:
            if name not in known:
                raise ValueError(why_absent(name))
            fitted.values[name] = _coerce(value, known[name], units.get(name, ""))
        except (ValueError, OverflowError) as error:
            fitted.problems[name] = str(error)
    return fitted


def why_absent(names: str) -> str:
    return (
        f"HubSpot shows no property called {names}. Check the name. If it is right, the property may be "
        "marked as sensitive in HubSpot, which hides it from Spillway."
    )


def format_moment(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _coerce(value: str, definition: Definition, time_unit: str) -> str:
    if definition.is_read_only:
        raise ValueError(f"{definition.name} is read-only in HubSpot.")
    match definition.type:
        case "number":
            return format(parse_number(value).normalize(), "f")
        case "date":
            return parse_moment(value, unit=time_unit).date().isoformat()
        case "datetime":
            return format_moment(parse_moment(value, unit=time_unit))
        case "bool":
            if value.lower() not in _BOOLEANS:
                raise ValueError(f"“{value[:60]}” is neither yes nor no.")
            return _BOOLEANS[value.lower()]
        case "enumeration" if definition.options:
            parts = value.split(";") if definition.takes_several else [value]
            return ";".join(_option(part.strip(), definition) for part in parts if part.strip())
    if len(value) > MAX_TEXT:
        raise ValueError(f"The value is longer than {MAX_TEXT:,} characters.")
    return value


def _option(text: str, definition: Definition) -> str:
    if text in definition.options:
        return text
    for value, label in definition.options.items():
        if text.casefold() in (value.casefold(), label.casefold()):
            return value
    # HubSpot's single checkbox is an enumeration of true and false, and many a dropdown is Yes and No.
    meanings = {_BOOLEANS.get(value.lower()): value for value in definition.options}
    if len(definition.options) == 2 and meanings.keys() == {"true", "false"} and text.lower() in _BOOLEANS:
        return meanings[_BOOLEANS[text.lower()]]
    raise ValueError(
        f"“{text[:60]}” is not an option of {definition.name}. Add a replacement to the mapping."
    )


def _definition(item: dict[str, Any]) -> Definition:
    return Definition(
        name=item["name"],
        label=item.get("label") or item["name"],
        type=item.get("type") or "string",
        options={str(option["value"]): str(option.get("label", "")) for option in item.get("options") or []},
        takes_several=item.get("fieldType") == "checkbox",
        is_read_only=bool((item.get("modificationMetadata") or {}).get("readOnlyValue")),
        is_unique=bool(item.get("hasUniqueValue")),
    )


def _create(hubspot: HubSpot, path: str, body: Mapping[str, Any]) -> None:
    try:
        hubspot.post(path, body)
    except Rejected as rejection:
        if rejection.status != 409:  # It exists: another worker was first.
            raise

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from core.work import batches as batching
from portal.client import OUTAGE_WAIT, Api, HubSpot, Rejected, Unavailable

BATCH_SIZE = 100

Item = TypeVar("Item")

# A record found by an old id or a second address comes back under its present one; these link them.
_OTHER_NAMES = {"": "hs_merged_object_ids", "email": "hs_additional_emails"}


@dataclass(frozen=True, slots=True)
class Record:
    id: str  # For an id that was merged away, the survivor's.
    properties: dict[str, str]  # Without those that are unset.
    is_one_of_several: bool = False  # That have the value by which it was found.


def read(
    hubspot: HubSpot,
    object_type: str,
    keys: Iterable[str],
    properties: Iterable[str],
    *,
    id_property: str = "",
) -> dict[str, Record]:
    """Records by the key that was asked for. One that does not exist is left out. Raises HubSpotError."""
    wanted = sorted({*properties, id_property, _OTHER_NAMES.get(id_property, "")} - {""})
    found: dict[str, Record] = {}
    for batch in batches(list(dict.fromkeys(keys))):
        found |= _read_batch(hubspot, object_type, batch, wanted, id_property)
    return found


def batches(items: Sequence[Item]) -> list[Sequence[Item]]:
    return batching.batches(items, BATCH_SIZE)


def names_of(result: dict[str, Any], id_property: str) -> list[str]:
    """Every key, in lower case, that can have led to this record."""
    values = result.get("properties") or {}
    own = values.get(id_property) if id_property else result.get("id")
    others = values.get(_OTHER_NAMES.get(id_property)) or ""
    return [str(name).strip().lower() for name in (own, *others.split(";")) if name]


def _read_batch(
    hubspot: HubSpot, object_type: str, keys: Sequence[str], properties: list[str], id_property: str
) -> dict[str, Record]:
    body = {"inputs": [{"id": key} for key in keys], "properties": properties, "propertiesWithHistory": []}
    try:
        answer = hubspot.post(
            Api.OBJECTS.path(object_type, "batch", "read"),
            body | ({"idProperty": id_property} if id_property else {}),
        )
    except Rejected:
        # A malformed key names no record, and must not hide the others. Any other rejection is the caller's.
        plausible = [key for key in keys if _is_plausible(key, id_property)]
        if len(plausible) == len(keys):
            raise
        return _read_batch(hubspot, object_type, plausible, properties, id_property) if plausible else {}
    for error in answer.get("errors") or []:
        # Taken for a record that does not exist, it would have its filled properties overwritten.
        if error.get("category") not in (None, "OBJECT_NOT_FOUND", "VALIDATION_ERROR"):
            raise Unavailable(f"HubSpot could not read a record: {error.get('message')}", wait=OUTAGE_WAIT)
    by_name: dict[str, Record] = {}
    for result in answer.get("results") or []:
        values = {
            name: str(value) for name, value in (result.get("properties") or {}).items() if value is not None
        }
        by_name |= dict.fromkeys(names_of(result, id_property), Record(str(result["id"]), values))
    return {key: by_name[key.lower()] for key in keys if key.lower() in by_name}


def _is_plausible(key: str, id_property: str) -> bool:
    if id_property != "email":
        return bool(id_property) or (key.isdecimal() and len(key) < 19)
    try:
        validate_email(key)
    except ValidationError:
        return False
    return True

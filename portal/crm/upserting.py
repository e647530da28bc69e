"""Creates or updates records that are known by a unique property."""

from collections.abc import Mapping

from core.work.batches import Halving
from portal.client import HubSpot, Rejected, Unavailable
from portal.crm.reading import BATCH_SIZE, Record, read
from portal.crm.writing import Result, Rows, Status, Writer, update


def upsert(
    hubspot: HubSpot,
    object_type: str,
    rows: Rows,
    *,
    id_property: str,
    existing: Mapping[str, Record] | None = None,
) -> dict[str, Result]:
    """Pass `existing` if these keys have just been read. Never raises.

    HubSpot warns that "partial upserts" by email are unsupported, which may mean that they are refused or
    that they clear other properties. So contacts are looked up, and only new ones are upserted, until a test
    of the account has shown that neither happens.
    """
    if existing is not None or id_property != "email":
        results = _write(hubspot, object_type, rows, id_property, existing or {})
    elif hubspot.account.upserts_by_email:
        keyless = {key: _without(id_property, values) for key, values in rows.items()}
        results = _write(hubspot, object_type, keyless, id_property, {})
    else:
        results = _read_and_write(hubspot, object_type, rows, id_property)
    # Between the read and the write, a record may be deleted or merged, and a new one created.
    overtaken = {
        key: rows[key]
        for key, result in results.items()
        if result.status is Status.MISSING or "Existing ID" in result.reason
    }
    return results | _read_and_write(hubspot, object_type, overtaken, id_property)


def _read_and_write(hubspot: HubSpot, object_type: str, rows: Rows, id_property: str) -> dict[str, Result]:
    results: dict[str, Result] = {}
    waiting = Halving(list(rows), size=BATCH_SIZE)
    for keys in waiting:
        try:
            existing = read(hubspot, object_type, keys, [], id_property=id_property)
        except Unavailable as outage:
            return dict.fromkeys(rows, Result.retry(outage)) | results
        except Rejected as rejection:
            if not waiting.halve(keys):
                results[keys[0]] = Result(Status.REJECTED, reason=str(rejection))
        else:
            results |= _write(hubspot, object_type, {key: rows[key] for key in keys}, id_property, existing)
    return results


def _write(
    hubspot: HubSpot, object_type: str, rows: Rows, id_property: str, existing: Mapping[str, Record]
) -> dict[str, Result]:
    new = {key: values for key, values in rows.items() if key not in existing}
    results = Writer(hubspot, object_type, id_property=id_property).write(new)
    while waiting := [key for key in rows if key not in results]:
        # Two addresses can lead to one contact, whom a batch may name only once. The earlier goes first.
        keys = {existing[key].id: key for key in reversed(waiting)}
        by_id = {record_id: _without(id_property, rows[key]) for record_id, key in keys.items()}
        results |= {keys[record_id]: each for record_id, each in update(hubspot, object_type, by_id).items()}
    return results


def _without(id_property: str, values: Mapping[str, str]) -> dict[str, str]:
    """So that a contact who is found by a second address keeps the first."""
    return {name: value for name, value in values.items() if name != id_property}

"""Sends a batch of rows to HubSpot. Nothing here touches the database."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import UUID

from core.connections.mappings import changes
from paging.models import Row, Source
from paging.rules.objects import CONTACTS
from paging.rules.rows import describe
from portal import crm, properties
from portal.client import HubSpot, Rejected, Unavailable


class CannotWrite(Exception):
    """No row can be written until someone changes the source or HubSpot."""


class Waiting(NamedTuple):
    """The columns of a pending row that writing needs."""

    id: int
    key: str
    email: str
    values: dict[str, str]
    identity: UUID
    version: UUID
    reason: str  # Set if it could not be mapped.


class RowOutcome(NamedTuple):
    state: Row.State
    hubspot_id: str = ""  # The record that has the row's values, or that a rejected contact's row is about.
    reason: str = ""


@dataclass
class Written:
    """A row with no outcome has to be sent again, after `wait` seconds."""

    outcomes: dict[int, RowOutcome] = field(default_factory=dict)
    wait: float = 0
    reason: str = ""


def checked_definitions(hubspot: HubSpot, source: Source) -> dict[str, properties.Definition]:
    """The target's properties as they are now. Raises CannotWrite or Unavailable."""
    try:
        known = properties.definitions(hubspot, source.object_type, fresh=True)
    except Rejected as rejection:
        raise CannotWrite(f"HubSpot knows no records called {source.object_type}. {rejection}") from rejection
    for name in source.mapped_properties:
        if name not in known:
            raise CannotWrite(properties.why_absent(name))
        if known[name].is_read_only and name != source.id_property:
            raise CannotWrite(f"The property {name} is read-only in HubSpot.")
    if source.id_property != "email" and not known[source.id_property].is_unique:
        raise CannotWrite(
            f"Records cannot be matched on {source.id_property}: HubSpot does not keep it unique."
        )
    return known


def read_current(hubspot: HubSpot, source: Source, keys: Sequence[str]) -> dict[str, crm.Record]:
    """Raises CannotWrite or Unavailable."""
    try:
        return crm.read(
            hubspot, source.object_type, keys, source.mapped_properties, id_property=source.id_property
        )
    except Rejected as rejection:
        raise CannotWrite(f"The existing records could not be read. {rejection}") from rejection


def merged_values(source: Source, earlier: Mapping[str, str], later: Mapping[str, str]) -> dict[str, str]:
    """Two rows with one key as one, with the result that writing them in turn would have."""
    return {**earlier, **changes(source.mapping_list, later, current=earlier)}


def merged_reason(source: Source) -> str:
    return f"Merged into a later row with the same {source.id_property}."


def write_batch(
    hubspot: HubSpot,
    source: Source,
    definitions: Mapping[str, properties.Definition],
    rows: Sequence[Waiting],
) -> Written:
    """Raises CannotWrite."""
    written = Written()
    rows_by_key: dict[str, list[int]] = defaultdict(list)
    values: dict[str, dict[str, str]] = defaultdict(dict)
    for row in rows:
        fitted = properties.coerce(row.values, definitions)
        if reason := row.reason or describe(fitted.problems):
            written.outcomes[row.id] = RowOutcome(Row.State.REJECTED, reason=reason)
        else:
            rows_by_key[row.key].append(row.id)
            values[row.key] = merged_values(source, values[row.key], fitted.values)
    try:
        outcomes = _write(hubspot, source, values, written)
    except Unavailable as outage:
        outcomes, written.wait, written.reason = {}, outage.wait, str(outage)
    for key, outcome in outcomes.items():
        *earlier, last = rows_by_key[key]
        merged = RowOutcome(Row.State.SKIPPED, outcome.hubspot_id, merged_reason(source))
        written.outcomes |= dict.fromkeys(earlier, merged if outcome.hubspot_id else outcome) | {
            last: outcome
        }
    if source.object_type == CONTACTS:
        _name_rejected(hubspot, source, rows, written)
    return written


def _name_rejected(hubspot: HubSpot, source: Source, rows: Sequence[Waiting], written: Written) -> None:
    """HubSpot reports a permanent deletion by id alone, and by then cannot say whose address that was."""
    rejected = {pk: each for pk, each in written.outcomes.items() if each.state == Row.State.REJECTED}
    keys = {row.id: row.key for row in rows if row.id in rejected}
    try:
        records = crm.read(hubspot, CONTACTS, keys.values(), [], id_property=source.id_property)
    except Rejected:
        return
    except Unavailable as outage:
        written.outcomes = {pk: each for pk, each in written.outcomes.items() if pk not in rejected}
        written.wait, written.reason = outage.wait, str(outage)
        return
    for pk, key in keys.items():
        if key in records:
            written.outcomes[pk] = rejected[pk]._replace(hubspot_id=records[key].id)


def _write(
    hubspot: HubSpot, source: Source, values: Mapping[str, dict[str, str]], written: Written
) -> dict[str, RowOutcome]:
    outcomes, outgoing, current = {}, dict(values), None
    if any(not row or row.keys() & source.blanks_only for row in values.values()):
        current = read_current(hubspot, source, list(values))
        for key, row in values.items():
            if key not in current:
                outgoing[key] = {**row, source.id_property: key}
            elif differing := changes(source.mapping_list, row, current=current[key].properties):
                outgoing[key] = differing
            else:
                outcomes[key] = RowOutcome(Row.State.UNCHANGED, current[key].id)
                del outgoing[key]
    for key, result in crm.upsert(
        hubspot, source.object_type, outgoing, id_property=source.id_property, existing=current
    ).items():
        if result.status is crm.Status.WRITTEN:
            outcomes[key] = RowOutcome(Row.State.CREATED if result.created else Row.State.UPDATED, result.id)
        elif result.status is crm.Status.RETRY:
            written.wait, written.reason = result.wait, result.reason
        else:
            outcomes[key] = RowOutcome(Row.State.REJECTED, reason=result.reason)
    return outcomes

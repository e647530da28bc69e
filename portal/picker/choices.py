"""What the picker's page holds between clicks, and the mappings and condition that it amounts to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec
from django.core.exceptions import BadRequest
from django.http import QueryDict

from core.configuration.sections import MAX_MAPPINGS
from core.connections import filters, paths, samples
from core.connections.filters import COMPARISONS, Filter
from core.models.connections import TimeUnit
from core.text.values import parse_moment
from portal.picker import likely
from portal.properties import Definition, why_absent

MAX_MATCHED = 40  # More distinct values than this are free text, not a dropdown's.
MAX_FILTERS = 20
LEAVE_OUT = "\N{EN DASH}"  # As a choice of option. A replacement with nothing writes nothing.


@dataclass(frozen=True)
class Picked:
    """`mappings` are tables as in the configuration file, and `keep` is a condition."""

    mappings: list[dict[str, Any]]
    keep: str = ""


class Properties:
    """Those that can be picked. `is_complete` is false when HubSpot could not be asked."""

    def __init__(self, definitions: Mapping[str, Definition], *, is_complete: bool) -> None:
        self.by_name, self.is_complete = definitions, is_complete
        spellings: dict[str, set[str]] = {}
        for name, each in definitions.items():
            spellings.setdefault(each.label.strip().casefold(), set()).add(name)
        self.labels = {
            name: label if len(spellings[label.casefold()]) == 1 else f"{label} ({name})"
            for name, label in sorted((name, each.label.strip()) for name, each in definitions.items())
        }
        self._names = {label.casefold(): name for name, label in self.labels.items()}

    def name_of(self, typed: str) -> str:
        return self._names.get(typed.casefold(), typed)


@dataclass
class Pair:
    """One mapping on the page. What the picker does not offer, such as a prefix, stays in `table`."""

    table: dict[str, Any]
    records: Sequence[Any]
    properties: Properties
    matched: dict[str, str] = field(default_factory=dict)  # Their value: the option chosen on the page.
    is_proposed: bool = False

    @property
    def name(self) -> str:
        return self.table.get("property", "")

    @property
    def typed(self) -> str:
        return self.properties.labels.get(self.name, self.name)

    @property
    def definition(self) -> Definition | None:
        return self.properties.by_name.get(self.name)

    @property
    def posted_back(self) -> str:
        return msgspec.json.encode(self.table).decode()

    @cached_property
    def values(self) -> list[str]:
        found = (samples.texts(paths.pick(self.table["path"], record)) for record in self.records)
        return list(dict.fromkeys(text for texts in found for text in texts))

    @property
    def examples(self) -> str:
        return ", ".join(self.values[:3])

    @property
    def time_units(self) -> list[tuple[str, str]]:
        """For a date that comes as a number: each unit that it could be in, and the day it would be."""
        counts = [value for value in self.values if value.lstrip("-").replace(".", "").isdecimal()]
        readings = []
        if counts and self.definition and self.definition.type in ("date", "datetime"):
            for unit in TimeUnit.values:
                try:
                    reading = f"{counts[0]} is {parse_moment(counts[0], unit=unit):%Y-%m-%d}"
                except ValueError:
                    reading = f"{counts[0]} is no date"
                readings.append((unit, f"In {unit} since 1970: {reading}"))
        return readings

    @property
    def problem(self) -> str:
        if not self.name:
            return "Pick a HubSpot property, or remove this field."
        return why_absent(self.name) if self.properties.is_complete and not self.definition else ""

    @cached_property
    def matches(self) -> dict[str, str]:
        """For a dropdown: each of their values, with its option, LEAVE_OUT, or "" while it has none."""
        if not (self.definition and self.definition.options) or self.table.get("transform"):
            return {}
        stored = {theirs.casefold(): ours for theirs, ours in self.table.get("value_map", {}).items()}
        matches = {}
        for theirs in filter(_can_be_replaced, self.values[:MAX_MATCHED]):
            ours = self.matched.get(theirs, stored.get(theirs.casefold(), theirs) or LEAVE_OUT)
            ours = ours if ours == LEAVE_OUT else likely.option(ours, self.definition)
            if ours in ("", LEAVE_OUT, *self.definition.options):  # Several at once cannot be shown.
                matches[theirs] = ours
        return matches

    # As lists, because a template would take a value called "items" for the dictionary's method.
    @property
    def match_list(self) -> list[tuple[str, str]]:
        return list(self.matches.items())

    @property
    def options(self) -> list[tuple[str, str]]:
        return list(self.definition.options.items()) if self.definition else []

    @property
    def mapping(self) -> dict[str, Any]:
        """Replacements for values that this sample lacks are kept."""
        chosen = {theirs: ours for theirs, ours in self.matches.items() if ours or theirs in self.matched}
        shown = {theirs.casefold() for theirs in chosen}
        stored = self.table.get("value_map", {})
        replacements = {theirs: ours for theirs, ours in stored.items() if theirs.casefold() not in shown} | {
            theirs: "" if ours == LEAVE_OUT else ours
            for theirs, ours in chosen.items()
            if ours and ours != theirs
        }
        return self.table | {"value_map": replacements}


class _Table(msgspec.Struct):
    path: str
    property: str = ""
    value_map: dict[str, str] = {}


@dataclass
class Choices:
    pairs: list[Pair]
    filters: list[Filter]
    also: str  # A condition typed under Advanced that filters cannot express.

    @classmethod
    def of(cls, picked: Picked, records: Sequence[Any], properties: Properties) -> "Choices":
        return cls(
            [Pair(table, records, properties) for table in picked.mappings], *filters.read(picked.keep)
        )

    @classmethod
    def posted(cls, data: QueryDict, records: Sequence[Any], properties: Properties) -> "Choices":
        """Raises BadRequest for what the page cannot have sent."""
        try:
            pairs = [
                _posted_pair(data, str(index), text, records, properties)
                for index, text in enumerate(data.getlist("pair")[:MAX_MAPPINGS])
                if data.get("remove") != str(index)
            ]
            columns = [data.getlist(f"filter_{name}") for name in ("path", "comparison", "value")]
            chosen = [
                Filter(path, comparison, value.strip())
                for index, (path, comparison, value) in enumerate(zip(*columns, strict=True))
                if data.get("remove_filter") != str(index) and comparison in COMPARISONS
            ]
            for each in filter(lambda each: each.path, chosen):
                paths.check_path(each.path)
        except (ValueError, msgspec.MsgspecError) as error:
            raise BadRequest("The picker's form is damaged.") from error
        if "add_filter" in data:
            chosen.append(Filter(""))
        also = "" if data.get("remove_filter") == "also" else data.get("also", "")
        return cls(pairs, chosen[:MAX_FILTERS], also)

    @property
    def keep(self) -> str:
        """Raises ValueError."""
        if not all(each.path for each in self.filters):
            raise ValueError("Pick the field to compare.")
        keep = filters.condition(self.filters, also=self.also)
        if len(keep) > paths.MAX_PATH_LENGTH:
            raise ValueError("These filters are too long together. Remove one.")
        if keep:
            paths.check_path(keep)
        return keep


def _posted_pair(
    data: QueryDict, index: str, text: str, records: Sequence[Any], properties: Properties
) -> Pair:
    shown = msgspec.json.decode(text, type=_Table)
    paths.check_path(shown.path)
    table = msgspec.json.decode(text) | {
        "property": properties.name_of(data.get(f"property_{index}", "").strip()),
        "overwrite": f"overwrite_{index}" in data,
    }
    if f"time_unit_{index}" in data:
        table["time_unit"] = data[f"time_unit_{index}"]
    if table["property"] != shown.property and shown.property in properties.by_name:
        table["value_map"] = {}  # They led to the other property's values.
    if table.get("time_unit") not in TimeUnit.values:
        table["time_unit"] = ""
    if data.get(f"matched_for_{index}") != table["property"]:
        return Pair(table, records, properties)
    listed = enumerate(data.getlist(f"theirs_{index}"))
    matched = {theirs: data.get(f"ours_{index}_{line}", "") for line, theirs in listed}
    return Pair(table, records, properties, matched)


def _can_be_replaced(text: str) -> bool:
    """Replacements are edited as `theirs = ours` lines."""
    return text.isprintable() and " = " not in f"{text} " and len(text) <= 200

"""The fields that some sample records have, each with the path that picks it."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from core.connections import paths

MAX_FIELDS = 1000
MAX_DEPTH = 6

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
# Answers to a form come as a list of such pairs, in an order that differs from record to record.
_PAIR_NAMES = ("question", "label", "name", "title", "key", "field", "type", "id")
_PAIR_VALUES = ("answer", "value", "values")


@dataclass
class Field:
    path: str
    names: tuple[str, ...]  # The keys on the way to it.
    values: dict[str, None] = field(default_factory=dict)  # The distinct ones, as first seen.

    @property
    def label(self) -> str:
        return " / ".join(self.names)


def fields_of(records: Iterable[Any]) -> dict[str, Field]:
    """By path, in the records' own order. At most MAX_FIELDS."""
    fields: dict[str, Field] = {}
    for record in records:
        for path, names, value in _leaves(record, "", ()):
            if path not in fields and len(fields) < MAX_FIELDS and len(path) <= paths.MAX_PATH_LENGTH:
                fields[path] = Field(path, names)
            if path in fields:
                fields[path].values |= dict.fromkeys(texts(value))
    return fields


def texts(found: Any) -> list[str]:
    """What a path found, spelt as a mapping reads it. Blanks and structures are left out."""
    items = found if isinstance(found, list) else [found]
    spelt = (
        str(item).lower() if isinstance(item, bool) else str(item).strip()
        for item in items
        if item is not None and not isinstance(item, dict | list)
    )
    return list(filter(None, spelt))


def step(path: str, key: str) -> str:
    """The path to `key` inside what `path` finds."""
    name = key if _IDENTIFIER.fullmatch(key) else json.dumps(key, ensure_ascii=False)
    return f"{path}.{name}" if path else name


def literal(text: str) -> str:
    """`text` as a constant in a path."""
    if text.isprintable() and not {"'", "\\"} & set(text):
        return f"'{text}'"
    return "`" + json.dumps(text).replace("`", "\\u0060") + "`"


def words(name: str) -> list[str]:
    """Of first_name, FirstName or "First name": first, name."""
    return [word.lower() for word in _WORD.findall(name)]


def _leaves(node: Any, path: str, names: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...], Any]]:
    if len(names) > MAX_DEPTH:
        return
    if isinstance(node, dict):
        for key, child in node.items():
            if key:
                yield from _leaves(child, step(path, key), (*names, key))
    elif isinstance(node, list) and node and all(isinstance(item, dict) for item in node):
        yield from _in_list(node, path, names)
    elif isinstance(node, list) and not path:  # A row of a spreadsheet.
        yield from ((f"[{index}]", (f"Column {index + 1}",), cell) for index, cell in enumerate(node))
    elif path and node != []:
        yield path, names, node


def _in_list(
    items: list[Any], path: str, names: tuple[str, ...]
) -> Iterator[tuple[str, tuple[str, ...], Any]]:
    name = next((key for key in _PAIR_NAMES if all(isinstance(item.get(key), str) for item in items)), None)
    value = next((key for key in _PAIR_VALUES if any(key in item for item in items)), None)
    if not (name and value):
        yield from _leaves(items[0], f"{path}[0]", names)
        return
    for item in items:
        chosen = f"({path}[?{name} == {literal(item[name])}].{value})[0]"
        yield from _leaves(item.get(value), chosen, (*names, item[name]))

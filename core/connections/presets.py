"""Ready-made settings for a vendor or source: one TOML file each in its app's `presets` folder.

A preset has the keys of a `[[vendor]]` or `[[source]]` table, plus `label` and `note` for people.
One that is `like` another gives only what differs. `events` says how to list a source's events.
"""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from django.db.models import Model


@dataclass(frozen=True)
class Preset:
    label: str
    note: str
    settings: dict[str, Any]
    events: dict[str, Any]


@cache
def presets_for(model: type[Model]) -> dict[str, Preset]:
    files = Path(model._meta.app_config.path, "presets").glob("*.toml")
    tables = {file.stem: tomllib.loads(file.read_text(encoding="utf-8")) for file in files}
    found = {}
    for name, own in sorted(tables.items()):
        table = tables[own.pop("like", name)] | own
        label, note, events = table.pop("label", name), table.pop("note", ""), table.pop("events", {})
        found[name] = Preset(label, note, table, events)
    return found

"""Ready-made settings for a vendor or source: one TOML file each in its app's `presets` folder.

A preset has the keys of a `[[vendor]]` or `[[source]]` table, plus `label` and `note` for people.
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


@cache
def presets_for(model: type[Model]) -> dict[str, Preset]:
    found = {}
    for file in sorted(Path(model._meta.app_config.path, "presets").glob("*.toml")):
        table = tomllib.loads(file.read_text(encoding="utf-8"))
        found[file.stem] = Preset(table.pop("label", file.stem), table.pop("note", ""), table)
    return found

"""A file's headings, by which its mappings are remembered."""

import unicodedata
from collections.abc import Iterable, Sequence

from core.connections import paths
from core.tables.cells import listed
from core.text.emails import normalize_email

# Begins the headings that a download of rejected rows adds. They are ignored, so that it imports once mended.
OURS = "Spillway:"
ADDED = (f"{OURS} line", f"{OURS} reason")


def fold(heading: str) -> str:
    """Without case and spacing. Signs stay: "Revenue ($)" is not "Revenue (€)"."""
    return "".join(unicodedata.normalize("NFKC", normalize_email(heading)).replace("_", " ").split())


def name_columns(cells: Iterable[str]) -> list[str]:
    """A name for each column, all different. One that cannot be mapped has a blank name."""
    names, taken = [], set()
    for cell in cells:
        name = first = "" if not fold(cell) or cell.startswith(OURS) else " ".join(cell.split())
        copy = 1
        while name and fold(name) in taken:
            copy += 1
            name = f"{first} ({copy})"
        taken.add(fold(name))
        names.append(name)
    return names


def folded(headings: Iterable[str]) -> set[str]:
    return set(map(fold, headings)) - {""}


def describe_change(remembered: Sequence[str], found: Sequence[str]) -> str:
    """Blank if they differ only in case, spacing or order."""
    gone, new = folded(remembered) - folded(found), folded(found) - folded(remembered)
    changes = {
        "Missing": [name for name in remembered if fold(name) in gone],
        "New": [name for name in found if fold(name) in new],
    }
    return " ".join(f"{label}: {listed(names)}." for label, names in changes.items() if names)


def respell(found: Sequence[str], *, like: Sequence[str]) -> list[str]:
    """As they are remembered, which is how the mappings name them."""
    spellings = {fold(name): name for name in like}
    return [spellings.get(fold(name), name) for name in found]


def column_of(path: str, headings: Sequence[str]) -> str:
    """The heading that a mapping's path leads to, or blank."""
    found = paths.pick(path, {name: name for name in headings})
    return found if found in headings else ""

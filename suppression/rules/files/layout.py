"""Find a list's headings, the export that it is, and its column of addresses, from its first rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from core.tables.cells import has_address, listed, quoted, simplify
from core.tables.layout import ADDRESS_HEADING, distinct_values, find_headings
from core.tables.reading import Row, UnreadableFile
from suppression.rules.files.exports import Export, recognize
from suppression.rules.reasons import SuppressionReason

Answers = dict[str, dict[str, str]]  # For each column, what its values mean.


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the file's owner can say where the file leaves it open."""

    reason: str = SuppressionReason.MANUAL
    sheet: str = ""
    address_column: str = ""
    status_column: str = ""
    every_row: bool = False
    answers: Answers = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Layout:
    heading_line: int
    headings: list[str]
    export: Export | None
    address_column: int | None  # None in a bare list, where any cell may hold an address.
    other_columns: list[int]

    def heading(self, column: int) -> str:
        return self.headings[column] if column < len(self.headings) else ""

    def name(self, column: int) -> str:
        return quoted(self.heading(column)) if self.heading(column) else f"number {column + 1}"

    def key(self, column: int) -> str:
        """What answers call the column."""
        return simplify(self.heading(column)) or str(column + 1)


def find_layout(sample: Sequence[Row], options: Options) -> Layout:
    line, headings = find_headings(sample, options.address_column)
    rows = [cells for number, cells in sample if number > line and cells != headings]
    columns = distinct_values(rows, width=len(headings))
    export = recognize(headings)
    bare = sum(map(bool, headings)) <= 1 and not options.address_column
    wanted = options.address_column or (export.address if export else "")
    address_column = None if bare else _find_address_column(headings, columns, wanted)
    others = [
        index
        for index, values in enumerate(columns)
        if index != address_column and not (bare and has_address(values))
    ]
    return Layout(
        heading_line=line,
        headings=headings,
        export=export,
        address_column=address_column,
        other_columns=others,
    )


def _find_address_column(headings: list[str], columns: list[set[str]], wanted: str) -> int:
    keys = [simplify(heading) for heading in headings]
    if wanted and simplify(wanted) in keys:
        return keys.index(simplify(wanted))
    named = [index for index, key in enumerate(keys) if ADDRESS_HEADING.fullmatch(key)]
    filled = [index for index in range(len(keys)) if has_address(columns[index])]
    found = [index for index in named if index in filled] or named or filled
    if not found:
        raise UnreadableFile(f"The file has no usable email address. Its headings are: {listed(headings)}.")
    if len(found) > 1:
        raise UnreadableFile(
            "It is not clear which column holds the addresses to suppress. Name the address column: "
            f"{listed([headings[index] for index in found])}."
        )
    return found[0]

"""Find a list's column of addresses and its status columns, from its first rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from core.tables.cells import are_yes_and_no, has_address, listed, quoted, simplify
from core.tables.layout import ADDRESS_HEADING, distinct_values, find_headings
from core.tables.reading import Row, UnreadableFile
from suppression.rules.files import statuses
from suppression.rules.files.statuses import CellReader
from suppression.rules.reasons import SuppressionReason


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the file's owner can say where the file leaves it open."""

    reason: str = SuppressionReason.MANUAL
    sheet: str = ""
    address_column: str = ""
    status_column: str = ""
    every_row: bool = False


@dataclass(frozen=True, kw_only=True)
class Layout:
    heading_line: int = 0
    headings: list[str] = field(default_factory=list)
    address_column: int | None = None  # None in a bare list, where any cell may hold an address.
    status_columns: dict[int, CellReader] = field(default_factory=dict)
    reason_column: int | None = None
    # Where every row is about to be suppressed: the columns in which flags may yet turn up further down.
    blank_columns: list[int] = field(default_factory=list)

    def name(self, column: int) -> str:
        heading = self.headings[column] if column < len(self.headings) else ""
        return quoted(heading) if heading else f"number {column + 1}"


def find_layout(sample: Sequence[Row], options: Options) -> Layout:
    line, headings = find_headings(sample, options.address_column)
    rows = [cells for number, cells in sample if number > line and cells != headings]
    columns = distinct_values(rows, width=len(headings))
    keys = [simplify(heading) for heading in headings]
    bare = sum(map(bool, headings)) <= 1 and not options.address_column
    address_column = None if bare else _find_address_column(headings, columns, options.address_column)
    others = {
        index: {simplify(value) for value in values}
        for index, values in enumerate(columns)
        if index != address_column and not (bare and has_address(values))
    }
    layout = Layout(
        heading_line=line,
        headings=headings,
        address_column=address_column,
        status_columns={} if options.every_row else _find_status_columns(headings, others, options),
        reason_column=keys.index("reason") if "reason" in keys else None,
    )
    if layout.status_columns or options.every_row:
        return layout
    refuse_unexplained_flags(layout, others)
    return replace(layout, blank_columns=[index for index, values in others.items() if values <= {""}])


def _find_address_column(headings: list[str], columns: list[set[str]], wanted: str) -> int:
    keys = [simplify(heading) for heading in headings]
    if wanted:
        return keys.index(simplify(wanted))
    named = [index for index, key in enumerate(keys) if ADDRESS_HEADING.fullmatch(key)]
    filled = [index for index in range(len(keys)) if has_address(columns[index])]
    found = [index for index in named if index in filled] or named or filled
    if len(found) != 1:
        raise UnreadableFile(
            "It is not clear which column holds the addresses to suppress. Name the address column: "
            f"{listed([headings[index] for index in found] or headings)}."
        )
    return found[0]


def _find_status_columns(
    headings: list[str], values: dict[int, set[str]], options: Options
) -> dict[int, CellReader]:
    keys = {index: simplify(heading) for index, heading in enumerate(headings) if index in values}
    if options.status_column:
        chosen = {index: key for index, key in keys.items() if key == simplify(options.status_column)}
        if not chosen:
            raise UnreadableFile(
                f"No column is headed {quoted(options.status_column)}. The headings are: {listed(headings)}."
            )
        flag = partial(statuses.read_flag, statuses.FLAGGED)
        return {index: statuses.reader_for_heading(key) or flag for index, key in chosen.items()}
    readers = {}
    for index, column in values.items():
        if reader := statuses.reader_for_heading(keys.get(index, "")):
            readers[index] = reader
        elif statuses.are_statuses(column) and all(statuses.read_status(v) is not None for v in column):
            readers[index] = statuses.read_status
        elif "portal unsubscribe" in keys.values() and (column <= {""} or are_yes_and_no(column)):
            # HubSpot's export of unsubscribes adds a column for each subscription type, under its own name.
            readers[index] = partial(statuses.read_flag, SuppressionReason.UNSUBSCRIBED)
    return readers


def refuse_unexplained_flags(layout: Layout, values: dict[int, set[str]]) -> None:
    """Suppressing every row would be a grave misreading if this column picks out only some of them."""
    for index, column in values.items():
        if are_yes_and_no(column) or statuses.are_statuses(column):
            raise UnreadableFile(
                f"Column {layout.name(index)} looks like a status, but it is not clear whether it marks the "
                "rows to suppress. Name it as the status column, or choose to suppress every row."
            )

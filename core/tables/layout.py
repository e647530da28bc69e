"""Find the table in a file, and its headings, from its first rows."""

import re
from collections.abc import Sequence
from itertools import islice, takewhile

from core.tables.cells import has_address, listed, quoted, simplify
from core.tables.reading import SAMPLE_ROWS, Row, Table, UnreadableFile

MAX_COLUMNS = 2_000
_TITLE_ROWS = 30  # How far down the headings may be.
ADDRESS_HEADING = re.compile(
    r"((contact|recipient|subscriber|primary) )?e ?mails?( ?add?resse?s?)?|recipient"
)
_MISTYPED_ADDRESS = re.compile(r"@|\w\.[a-z]{2,}\s*$|\bdot\b", re.IGNORECASE)


def choose_table(tables: dict[str, Table], wanted: str) -> tuple[list[Row], Table]:
    """The one table that holds addresses, or else any rows: its first rows, and a way to read them all."""
    names = [name for name in tables if not wanted or simplify(name) == simplify(wanted)]
    if wanted and not names:
        raise UnreadableFile(f"No sheet is named {quoted(wanted)}. The sheets are: {listed(tables)}.")
    samples = {name: list(islice(tables[name](), SAMPLE_ROWS)) for name in names}
    filled = [name for name in names if samples[name]]
    found = [name for name in filled if any(has_address(cells) for _, cells in samples[name])] or filled
    if len(found) > 1:
        # One sheet may list those who left and the next those who stayed.
        raise UnreadableFile(f"Several sheets hold rows. Name the sheet to import: {listed(found)}.")
    return (samples[found[0]], tables[found[0]]) if found else ([], lambda: iter(()))


def find_headings(sample: Sequence[Row], wanted: str) -> Row:
    """The row of headings, below any titles. Without one: the line of the last title, or 0, and []."""

    def is_address_heading(cell: str) -> bool:
        return (
            simplify(cell) == simplify(wanted) if wanted else bool(ADDRESS_HEADING.fullmatch(simplify(cell)))
        )

    top = sample[:_TITLE_ROWS]
    first_address = next((index for index, (_, cells) in enumerate(top) if has_address(cells)), len(top))
    # A title such as "Exported by, ada@example.com" may come first; a list that starts with one has begun.
    searched = top[:first_address] if top and has_address(top[0][1][:1]) else top
    candidates = [row for row in searched if any(map(is_address_heading, row[1])) and not has_address(row[1])]
    if not candidates and wanted:
        headings = max((cells for _, cells in top[:first_address]), key=len, default=[])
        raise UnreadableFile(f"No column is headed {quoted(wanted)}. The headings are: {listed(headings)}.")
    if not candidates and first_address < len(top):
        above = top[:first_address]
        candidates = [row for row in above if sum(map(bool, row[1])) > 1 and "@" not in "".join(row[1])]
        titles = list(takewhile(lambda row: not any(map(_MISTYPED_ADDRESS.search, row[1])), above))
        if titles and not candidates:
            return titles[-1][0], []
    elif not candidates:  # A table of companies, say. Titles fill fewer cells than headings do.
        candidates = [row for row in top if sum(map(bool, row[1])) > 1]
    line, headings = max(candidates, key=lambda row: sum(map(bool, row[1])), default=(0, []))
    if len(headings) > MAX_COLUMNS:
        raise UnreadableFile(f"Line {line:,} has more than {MAX_COLUMNS:,} columns.")
    return line, headings


def distinct_values(rows: Sequence[list[str]], *, width: int) -> list[set[str]]:
    width = min(max([width, *map(len, rows)]), MAX_COLUMNS)
    return [{cells[index] for cells in rows if index < len(cells)} for index in range(width)]

"""Count the values of a list's columns over the whole file: the one unsubscribe may be in its last row."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, zip_longest

from core.tables.cells import printable
from suppression.rules.files.exports import KnownColumn, common, hints_at
from suppression.rules.files.meanings import Meaning
from suppression.rules.files.values import OTHER, is_kind, reply_code, value_of

MAX_VALUES = 40  # Unknown values that are told apart in one column. No status has more.
_BATCH_ROWS = 1_000


@dataclass(kw_only=True)
class ColumnCounts:
    """One column's values, and how many rows have each."""

    index: int
    heading: str
    known: KnownColumn | None
    matters: bool  # However many values it turns out to have.
    has_replies: bool
    is_varied: bool = False
    counts: Counter[str] = field(default_factory=Counter)
    spellings: dict[str, str] = field(default_factory=dict)

    def value(self, cell: str) -> str:
        value = value_of(cell, replies=self.has_replies)
        if self.known and self.known.role == "reason" and self._is_free_text(cell, value):
            return OTHER
        return value

    def _is_free_text(self, cell: str, value: str) -> bool:
        """A reason in someone's own words says nothing. A code that is not known is asked about."""
        assert self.known
        if self.known.meaning(value) not in (None, Meaning.MAILABLE):
            return False
        hints = common().hints
        is_code = " " not in cell and ("_" in cell or hints_at(hints.against, cell))
        return not (is_code or reply_code(value) or hints_at(hints.doubtful_reason, cell))

    def add(self, cells: Sequence[str]) -> None:
        distinct = Counter(cells)
        self.is_varied = len(distinct) > 5 * MAX_VALUES or OTHER in self.counts
        for cell, rows in distinct.items():
            value = self.value(cell)
            if value not in self.counts:
                if len(self.counts) >= MAX_VALUES and not self._stays_apart(value):
                    value = OTHER
                self.spellings[value] = value if is_kind(value) else printable(cell[:100])
            self.counts[value] += rows

    def _stays_apart(self, value: str) -> bool:
        """Known values are few, though their combinations in one cell need not be."""
        return len(self.counts) < 5 * MAX_VALUES and bool(self.known and self.known.meaning(value))


def count_values(rows: Iterator[list[str]], counted_columns: list[ColumnCounts]) -> list[ColumnCounts]:
    """Returns the counted_columns without those of names, ids and the like, which are given up early."""
    while counted_columns and (batch := list(islice(rows, _BATCH_ROWS))):
        columns = list(zip_longest(*batch, fillvalue=""))
        for counted in counted_columns:
            counted.add(columns[counted.index] if counted.index < len(columns) else [""] * len(batch))
        counted_columns = [counted for counted in counted_columns if counted.matters or not counted.is_varied]
    return counted_columns

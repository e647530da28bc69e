"""What a benchmark reports, and how it is shown in the terminal and in docs/internals/performance.md."""

import os
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil
from django.db import connection

TIMES = "\N{MULTIPLICATION SIGN}"
HEADINGS = ("Work", "Spillway", "Peer", "Ratio", "Target", "Met")


class WrongResult(Exception):
    """The work was not done properly, so its speed is of no interest."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise WrongResult(f"{what}: expected {wanted!r:.200}, found {found!r:.200}.")


@dataclass(frozen=True)
class Row:
    work: str
    spillway: str
    peer: str = ""
    ratio: float | None = None  # Above 1 when Spillway is ahead.
    target: str = ""
    is_met: bool | None = None

    @property
    def cells(self) -> tuple[str, ...]:
        ratio = "" if self.ratio is None else f"{self.ratio:.{1 if self.ratio >= 2 else 2}f}{TIMES}"
        verdict = {None: "", True: "yes", False: "**no**"}[self.is_met]
        return (self.work, self.spillway, self.peer, ratio, self.target, verdict)

    @property
    def figure(self) -> float:
        """What runs are sorted by: the ratio, or else Spillway's first number."""
        if self.ratio is not None:
            return -self.ratio  # As with seconds, less is better.
        found = re.search(r"\b(\d[\d,.]*)( ms)?", self.spillway)
        return float(found[1].replace(",", "")) / (1000 if found[2] else 1) if found else 0


def medians(runs: Sequence[Sequence[Row]]) -> list[Row]:
    """Each row whole, from the run in which it was the median. Of two in the middle, the worse."""
    return [sorted(rows, key=lambda row: row.figure)[len(runs) // 2] for rows in zip(*runs, strict=True)]


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def table(rows: Sequence[Row]) -> str:
    """Markdown that also reads well as text, without the columns that no row fills."""
    columns = [
        column for column in zip(HEADINGS, *(row.cells for row in rows), strict=True) if any(column[1:])
    ]
    widths = [max(map(len, column)) for column in columns]
    heading, *body = zip(*columns, strict=True)
    lines = [heading, tuple("-" * width for width in widths), *body]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def machine() -> str:
    postgres = connection.pg_version // 10_000  # type: ignore[attr-defined]
    return (
        f"{os.cpu_count()} cores ({platform.machine()}), {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}, PostgreSQL {postgres}."
    )


def publish(page: Path, *, name: str, text: str) -> None:
    """Replace what stands between `<!-- NAME -->` and `<!-- end -->`."""
    block = re.compile(rf"(?<=<!-- {re.escape(name)} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page.write_text(block.sub(lambda _: f"\n{text}\n\n", page.read_text(), count=1))

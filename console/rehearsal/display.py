"""What the demo and chaos show in the terminal."""

import time
from collections.abc import Iterable

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TimeElapsedColumn

from console.rehearsal.promises import Result
from console.rehearsal.scenarios import Scenario
from console.rehearsal.stage import follow


class Display(Console):
    def __init__(self) -> None:
        super().__init__(highlight=False, markup=False, soft_wrap=True)

    def heading(self, text: str) -> None:
        self.print(f"\n{text}", style="bold")

    def results(self, results: Iterable[Result]) -> None:
        for result in results:
            mark, colour = ("ok", "green") if result.is_right else ("WRONG", "bold red")
            self.print(f"  {mark:<6}", style=colour, end="")
            self.print(result.text)

    def wait(self, scenario: Scenario, label: str) -> None:
        """Show a progress bar for as long as the scenario has something left."""
        started_at = time.monotonic()
        columns = (SpinnerColumn(), label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        total = left = scenario.left()
        with Progress(*columns, console=self, transient=True, auto_refresh=False) as progress:
            bar = progress.add_task(label, total=total)
            for left in follow(scenario):
                progress.update(bar, completed=total - left, refresh=True)
        ending = f"stalled with {left:,} left after" if left else "done in"
        self.print(f"  {label}: {ending} {time.monotonic() - started_at:.1f} s", style="dim")

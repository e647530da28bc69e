"""Every benchmark by name, and the loop that runs them."""

import time
import traceback
from collections.abc import Callable, Iterator, Sequence

from django.core.management import CommandError, call_command
from django.core.management.base import OutputWrapper

from benchmarks import (
    backfill,
    backup,
    brake,
    coverage,
    enrichment,
    events,
    files,
    footprint,
    gate,
    imports,
    large,
    machines,
    planned,
    release,
    results,
    rig,
    runaway,
    waits,
    wide,
)
from rehearsal.stage import log_file
from runtime.supervisor import PROJECT_ROOT

PAGE = PROJECT_ROOT / "docs/internals/performance.md"
SMALLEST_SCALE = 0.01

BENCHMARKS: dict[str, Callable[[rig.Scale], Iterator[results.Row]]] = {
    "gate": gate.throughput,
    "cap": gate.cap_accuracy,
    "release": release.holds,
    "many-gates": release.many_gates,
    "planned": planned.send,
    "runaway": runaway.with_a_gate,
    "polling": runaway.without_a_gate,
    "brake": brake.stopping,
    "coverage": coverage.gating,
    "vendor-limit": enrichment.at_a_limit,
    "bulk": enrichment.in_bulk,
    "enrichment": enrichment.without_a_limit,
    "backfill": backfill.waterfall,
    "import": imports.beside_dlt,
    "file": files.contacts,
    "events": events.latency,
    "large": large.gate_and_console,
    "suppression": waits.suppression,
    "console": waits.console,
    "wide": wide.sending,
    "machines": machines.with_links_cut,
    "backup": backup.and_restore,
    "idle": footprint.start_and_idle,
}


def run(*, names: Sequence[str], scale: float, runs: int, publish: bool, out: OutputWrapper) -> None:
    """A missed target is reported. Only a wrong result, or none, is an error."""
    if unknown := [name for name in names if name not in BENCHMARKS]:
        raise CommandError(f"There is no benchmark {unknown[0]}. Choose from: {', '.join(BENCHMARKS)}.")
    if not SMALLEST_SCALE <= scale <= 1:
        raise CommandError(f"--scale is a number from {SMALLEST_SCALE} to 1.")
    if runs < 1:
        raise CommandError("--runs is 1 or more.")
    if publish and scale != 1:
        raise CommandError("--write is for results at full size. Leave out --scale.")
    call_command("migrate", verbosity=0)

    def report(name: str, text: str) -> None:
        out.write(text)
        if publish:
            results.publish(PAGE, name=name, text=text)

    report("machine", results.machine())
    failed = []
    for name in names or BENCHMARKS:
        out.write(f"\n## {name}\n\n")
        out.flush()
        started = time.monotonic()
        measured = []
        try:
            for number in range(1, runs + 1):
                measured.append(list(BENCHMARKS[name](rig.Scale(scale))))
                if runs > 1:
                    out.write(f"Run {number} of {runs}:\n\n{results.table(measured[-1])}\n\n")
                    out.flush()
        except (results.WrongResult, TimeoutError):
            out.write(f"{traceback.format_exc()}\nThe processes logged:\n{log_file().read_text()[-3000:]}")
            failed.append(name)
        else:
            report(name, results.table(results.medians(measured)))
            out.write(f"\nTook {time.monotonic() - started:.0f} s.")
    if failed:
        raise CommandError(f"No valid result from: {', '.join(failed)}.")

from argparse import ArgumentParser
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from django.core.management import BaseCommand, CommandError

from runtime.supervisor import PROJECT_ROOT


class Command(BaseCommand):
    help = "Measure each feature beside its peer, on throw-away servers. See docs/internals/performance.md."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("names", nargs="*", metavar="NAME", help="Benchmarks to run (default: all).")
        parser.add_argument("--scale", type=float, default=1, help="Shrink every input, say to 0.1.")
        parser.add_argument("--runs", type=int, default=1, help="Report each row's median of that many runs.")
        parser.add_argument(
            "--write", action="store_true", help="Put the results in docs/internals/performance.md."
        )

    def handle(
        self, *args: Any, names: list[str], scale: float, runs: int, write: bool, **options: Any
    ) -> None:
        if not (PROJECT_ROOT / "benchmarks/suite.py").exists() or not find_spec("psutil"):
            raise CommandError("The benchmarks are in Spillway's source checkout. Run `./run bench` there.")
        # Not at the top: the wheel has neither the benchmarks nor what they import.
        import_module("benchmarks.suite").run(
            names=names, scale=scale, runs=runs, publish=write, out=self.stdout
        )

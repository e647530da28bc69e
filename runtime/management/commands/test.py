import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from django.core.management import BaseCommand

from runtime.supervisor import PROJECT_ROOT

CHECKS = ("ruff check", "ruff format --check", "lint-imports", "mypy")
PROCESSES = min((os.cpu_count() or 1) + 1, 8)  # One more than the cores, since tests also wait.
# Each of pytest's processes has servers of its own. A file's tests stay together, as they share fixtures.
# By default the files with the fewest tests would run last, and those are the slow, end-to-end ones.
ON_EVERY_CORE = [f"--numprocesses={PROCESSES}", "--dist=loadfile", "--no-loadscope-reorder"]


class Command(BaseCommand):
    help = "Run the tests, and meanwhile check style, imports and types. Arguments go to pytest."

    def run_from_argv(self, argv: list[str]) -> None:
        """Django's own parser would claim some of pytest's options."""
        if not (PROJECT_ROOT / "tests/conftest.py").exists():
            sys.exit("The tests are in Spillway's source checkout. Run `./run test` there.")
        with ExitStack() as running:
            outputs = {check: running.enter_context(tempfile.TemporaryFile("w+")) for check in CHECKS}
            checks = {
                check: running.enter_context(_started(*check.split(), output=output))
                for check, output in outputs.items()
            }
            pytest = running.enter_context(_started("pytest", *(argv[2:] or ON_EVERY_CORE)))
            failed = ["pytest"] if pytest.wait() else []
            for check, process in checks.items():
                if process.wait():
                    failed.append(check)
                outputs[check].seek(0)
                self.stdout.write(f"$ {check}", self.style.MIGRATE_HEADING)
                self.stdout.write(outputs[check].read())
        if failed:
            sys.exit(f"Failed: {', '.join(failed)}")


@contextmanager
def _started(
    program: str, *arguments: str, output: IO[str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    path = Path(sys.executable).with_name(program)
    if not path.exists():
        sys.exit(f"{program} is not installed. `./run test` installs it.")
    # In a session of its own it gets just the one signal from us, and time to stop its servers.
    with subprocess.Popen(
        [path, *arguments], cwd=PROJECT_ROOT, stdout=output, stderr=output, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait()

import subprocess
import sys
from pathlib import Path

from django.core.management import BaseCommand

from console.stack.supervisor import PROJECT_ROOT

CHECKS = (["ruff", "check"], ["ruff", "format", "--check"], ["lint-imports"], ["mypy"])


class Command(BaseCommand):
    help = "Check style, imports and types, then run the tests. Arguments go to pytest."

    def run_from_argv(self, argv: list[str]) -> None:
        """Django's own parser would claim some of pytest's options."""
        if not (PROJECT_ROOT / "tests/conftest.py").exists():
            sys.exit("The tests are in Spillway's source checkout. Run `./run test` there.")
        failed = [step[0] for step in (*CHECKS, ["pytest", *argv[2:]]) if not self._passes(*step)]
        if failed:
            sys.exit(f"Failed: {', '.join(failed)}")

    def _passes(self, program: str, *arguments: str) -> bool:
        self.stdout.write(" ".join(["$", program, *arguments]), self.style.MIGRATE_HEADING)
        self.stdout.flush()
        path = Path(sys.executable).with_name(program)
        if not path.exists():
            sys.exit(f"{program} is not installed. `./run test` installs it.")
        # In a session of its own it gets just the one signal from us, and time to stop its servers.
        with subprocess.Popen([path, *arguments], cwd=PROJECT_ROOT, start_new_session=True) as process:
            try:
                return process.wait() == 0
            finally:
                process.terminate()
                process.wait()

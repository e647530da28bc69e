from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser, call_command

from console import configuration
from core.configuration.sections import ConfigurationError


class Command(BaseCommand):
    help = "Apply a TOML configuration file: all of it, or nothing."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--release",
            action="store_true",
            help="Do not pause a gate at which the file sends or refuses many held contacts at once.",
        )

    def handle(self, *, file: Path, release: bool, **options: Any) -> None:
        notes: list[str] = []
        try:
            with file.open("rb") as source:
                content = source.read(configuration.MAX_BYTES + 1)
        except OSError as error:
            raise CommandError(f"Cannot read {file}: {error.strerror}.") from error
        try:
            document = configuration.read(content)
            call_command("migrate", verbosity=0)
            changed = configuration.apply(document, is_approved=release, say=notes.append)
        except ConfigurationError as error:
            raise CommandError("\n  ".join(["Nothing was changed.", *error.problems])) from error
        self.stdout.write(
            "\n".join([*(f"Saved {place}" for place in changed), *notes]) or "Nothing to change."
        )

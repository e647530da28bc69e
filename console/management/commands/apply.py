from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser, call_command

from console import configuration
from core.configuration.sections import ConfigurationError


class Command(BaseCommand):
    help = "Apply a TOML configuration file: all of it, or nothing."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **options: Any) -> None:
        try:
            with file.open("rb") as source:
                content = source.read(configuration.MAX_BYTES + 1)
        except OSError as error:
            raise CommandError(f"Cannot read {file}: {error.strerror}.") from error
        try:
            document = configuration.read(content)
            call_command("migrate", verbosity=0)
            changed = configuration.apply(document)
        except ConfigurationError as error:
            raise CommandError("\n  ".join(["Nothing was changed.", *error.problems])) from error
        self.stdout.write("\n".join(f"Saved {place}" for place in changed) or "Nothing to change.")

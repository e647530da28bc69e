from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from runtime.backups import restore


class Command(BaseCommand):
    help = "Load a backup into an empty database, and adopt its key."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="A file written by `spillway backup`.")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        try:
            restore(source=file)
        except OSError as error:
            raise CommandError(f"Cannot restore {file}: {error.strerror}") from error
        self.stdout.write(f"Restored {file}. The caps know nothing of sends made since it was written.")

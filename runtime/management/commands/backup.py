from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from runtime.backups import back_up


class Command(BaseCommand):
    help = "Write the database, and the key that decrypts its secrets, to one file."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="The tar file to write.")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        try:
            back_up(to=file)
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}") from error
        self.stdout.write(
            f"Wrote {file}. It holds contacts' data and the key to every secret: keep it private."
        )

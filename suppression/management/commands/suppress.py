from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser, call_command
from django.utils import timezone

from core.tables.cells import printable
from core.tables.reading import UnreadableFile
from suppression.models.files import SuppressionImport
from suppression.rules.files.layout import Options
from suppression.rules.reasons import SuppressionReason
from suppression.selectors import files
from suppression.services import imports


class Command(BaseCommand):
    help = "Import a suppression list: CSV, xlsx, or a zip archive of one."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--dry-run", action="store_true", help="Show the preview and import nothing.")
        parser.add_argument(
            "--reason",
            choices=SuppressionReason.values,
            default=SuppressionReason.MANUAL.value,
            help="For rows where the file does not say why.",
        )
        parser.add_argument("--sheet", default="", help="Needed if several sheets hold addresses.")
        parser.add_argument(
            "--address-column", default="", metavar="HEADING", help="Needed if several columns do."
        )
        rows = parser.add_mutually_exclusive_group()
        rows.add_argument(
            "--status-column", default="", metavar="HEADING", help="Suppress only the rows flagged here."
        )
        rows.add_argument("--every-row", action="store_true", help="Suppress every row, whatever its status.")

    def handle(self, *, file: Path, dry_run: bool, **given: Any) -> None:
        list_import = self._read(file, Options(**{name: given[name] for name in Options.__annotations__}))
        self._describe(list_import)
        if dry_run:
            for address, reason in files.sample(list_import):
                self.stdout.write(f"  {address}: {reason.lower()}")
            self.stdout.write(f"Would add {files.summary(list_import)}. Nothing was changed.")
            list_import.delete()
            return
        imports.import_now(list_import=list_import, now=timezone.now())
        self.stdout.write(f"{files.standing(list_import).title}.")

    def _read(self, path: Path, options: Options) -> SuppressionImport:
        try:
            with path.open("rb") as file:
                call_command("migrate", verbosity=0)
                return imports.read_now(
                    name=printable(path.name),
                    file=file,
                    options=options,
                    by="spillway suppress",
                    now=timezone.now(),
                )
        except OSError as error:
            raise CommandError(f"Cannot read {path}: {error.strerror or error}") from error
        except UnreadableFile as refusal:
            raise CommandError(f"{refusal} Nothing was imported.") from refusal

    def _describe(self, file: SuppressionImport) -> None:
        self.stdout.write(file.explanation)
        self.stdout.write(", ".join(f"{each.label}: {each.value:,}" for each in files.figures(file)))
        for line, problem in file.problems:
            self.stderr.write(f"Line {line}: {problem}")
        if unlisted := file.bad_rows - len(file.problems):
            self.stderr.write(f"{unlisted:,} more bad rows are not listed.")

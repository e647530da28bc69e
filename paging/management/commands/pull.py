import time
from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.db import connection
from django.utils import timezone
from rich.console import Console
from rich.text import Text

from core.configuration.forms import parse_pairs
from core.db.group_commit import DATABASE_OUTAGE
from core.work.threads import CallPool
from paging.management import files
from paging.models import Run
from paging.selectors import working_runs
from paging.services import runs, worker
from portal.client import is_connected

POLL_SECONDS = 0.2
# A run that no worker takes for this long is worked on here, so that the command needs no running stack.
UNATTENDED = timedelta(seconds=2)


def _is_unattended(run: Run) -> bool:
    now = timezone.now()
    return bool(run.due_at and run.due_at < now - UNATTENDED) and not working_runs()


class Command(BaseCommand):
    help = "Start an import, or join the one under way."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("source", help="the source's key")
        parser.add_argument("--var", action="append", default=[], metavar="NAME=VALUE", help="set a variable")
        parser.add_argument("--wait", action="store_true", help="show progress, and fail unless it completes")
        files.add_arguments(parser)

    def handle(self, *, source: str, var: list[str], wait: bool, **options: Any) -> None:
        if var if options["file"] else any(map(options.get, files.OPTIONS)):
            raise CommandError("--var is for an API. The options for a file need --file.")
        try:
            if not options["file"]:
                started = runs.start(
                    source=runs.find_source(source),
                    variables=parse_pairs("\n".join(var)),
                    trigger=Run.Trigger.COMMAND,
                    now=timezone.now(),
                )
            elif run := files.start(runs.find_source(source), options, say=self.stdout.write):
                started = runs.Started(run, is_new=True)
            else:
                return
        except (runs.CannotStart, ValueError) as error:
            raise CommandError(error) from error
        run = started.run
        self.stdout.write(
            f"{run} {'started' if started.is_new else 'was under way'}: {settings.PUBLIC_URL}{run.url}"
        )
        if not wait:
            return
        self._follow(run)
        self.stdout.write(f"{run.get_state_display()}. {run.summary}")
        if run.state != Run.State.COMPLETED:
            raise CommandError(run.error or f"The run is {run.state}.")

    def _follow(self, run: Run) -> None:
        console, problem = Console(stderr=True), ""
        with console.status("") as status, CallPool(1) as helper:
            own_work = None
            while run.state in (Run.State.RUNNING, Run.State.STOPPING):
                status.update(Text(run.summary))
                if run.problem not in ("", problem):
                    console.print(Text(problem := run.problem))
                if own_work.done() if own_work else _is_unattended(run):
                    if not is_connected():
                        raise CommandError("No worker has taken the run, and HUBSPOT_TOKEN is not set here.")
                    own_work = helper.submit(worker.advance_here, run=run)
                time.sleep(POLL_SECONDS)
                try:
                    run.refresh_from_db()
                except DATABASE_OUTAGE:
                    connection.close()  # The run outlives a restart of PostgreSQL, and so should this.

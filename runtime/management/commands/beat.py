from typing import Any

from django.core.management import BaseCommand

from runtime.management.serving import serve
from runtime.processes import Stack


class Command(BaseCommand):
    help = "Send the scheduled sweeps until stopped. A second beat does no harm."

    def handle(self, *args: Any, **options: Any) -> None:
        serve(Stack(web=0, workers=0, beat=1))

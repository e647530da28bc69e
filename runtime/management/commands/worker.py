from typing import Any

from django.core.management import BaseCommand

from runtime.management.serving import serve
from runtime.processes import Stack


class Command(BaseCommand):
    help = "Work through the urgent and bulk queues until stopped."

    def handle(self, *args: Any, **options: Any) -> None:
        serve(Stack(web=0, workers=1, beat=0))

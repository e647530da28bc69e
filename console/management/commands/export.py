from typing import Any

from django.core.management import BaseCommand, call_command

from console import configuration


class Command(BaseCommand):
    help = "Print the configuration as TOML that `apply` takes."

    def handle(self, **options: Any) -> None:
        call_command("migrate", verbosity=0)
        self.stdout.write(configuration.export())

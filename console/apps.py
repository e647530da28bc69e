from importlib import import_module

from django.apps import AppConfig


class ConsoleConfig(AppConfig):
    name = "console"
    verbose_name = "Settings"

    def ready(self) -> None:
        import_module("console.signals")

"""The `spillway` command: Django's manage.py, once the environment has what the settings need."""

import os
import sys
from contextlib import AbstractContextManager

from django.core.management import execute_from_command_line

from core.work import wake
from runtime import environment
from runtime.errors import StackError
from runtime.home import current_home
from runtime.signals import interrupt_on_termination

NEED_NO_SERVER = {"check", "help", "test", "version", "--version"}


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    interrupt_on_termination()
    try:
        with _environment_for(sys.argv[1:] or ["help"]):
            execute_from_command_line(sys.argv)
            wake.send_waiting()  # Now, since a private Redis may stop with this block.
    except StackError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


def _environment_for(arguments: list[str]) -> AbstractContextManager[None]:
    command = arguments[0]
    if command in NEED_NO_SERVER or {"-h", "--help"} & set(arguments):
        return environment.without_servers()
    if command == "demo":
        return environment.isolated(current_home() / "demo")
    if command in {"bench", "chaos"}:
        return environment.throwaway()
    return environment.installation(current_home())

"""The `spillway` command: Django's manage.py, once the environment has what the settings need."""

import gc
import os
import sys
from contextlib import AbstractContextManager, nullcontext, suppress

import django
from django.core.management import execute_from_command_line, load_command_class

from core.db.group_commit import DATABASE_OUTAGE
from runtime import environment, variables
from runtime.errors import StackError
from runtime.home import current_home
from runtime.signals import interrupt_on_termination

WITHOUT_APPS = {"beat", "systemd", "up", "web", "worker"}  # See `ServingCommand`.
NEED_NO_SERVER = {"check", "help", "test", "version", "--version"}
WORK_UNDER_ANY_KEY = {"bench", "chaos", "dbshell", "demo", "forget_keys", "restore", "shell", *NEED_NO_SERVER}


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    gc.set_threshold(50_000)  # Loading and migrating make many objects, and little garbage.
    interrupt_on_termination()
    try:
        arguments = sys.argv[1:] or ["help"]
        with _environment_for(arguments):
            _run(arguments)
    except StackError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


def _run(arguments: list[str]) -> None:
    if arguments[0] in WITHOUT_APPS:
        load_command_class("runtime", arguments[0]).run_from_argv(sys.argv)
        return
    if arguments[0] not in WORK_UNDER_ANY_KEY and not _asks_for_help(arguments):
        _refuse_a_wrong_key()
    execute_from_command_line(sys.argv)
    from core.work import wake  # noqa: PLC0415 - a supervisor has no use for Redis's client

    wake.send_waiting()  # Now, since a private Redis may stop with the command.


def _asks_for_help(arguments: list[str]) -> bool:
    return bool({"-h", "--help"} & set(arguments))


def _environment_for(arguments: list[str]) -> AbstractContextManager[None]:
    command = arguments[0]
    if command in NEED_NO_SERVER - {"check"} or _asks_for_help(arguments):
        return environment.without_servers()
    if command == "systemd":
        return nullcontext()
    if command == "demo":
        return environment.isolated(current_home() / "demo")
    if command in {"bench", "chaos"}:
        return environment.throwaway()
    variables.load(current_home())
    if command == "check":
        return environment.without_servers()
    if command in {"backup", "forget_keys"}:
        return environment.existing_installation(current_home())
    if command == "restore":
        return environment.to_restore_into(current_home())
    return environment.usual_installation(current_home())


def _refuse_a_wrong_key() -> None:
    django.setup()
    from core import readiness  # noqa: PLC0415 - it needs the models

    # Web and workers also start during an outage, and then look for themselves.
    with suppress(*DATABASE_OUTAGE):
        try:
            readiness.check()
        except readiness.NotReady as error:
            raise StackError(str(error)) from error

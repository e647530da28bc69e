"""Gets Spillway ready for scenarios, and follows them as they play."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import StringIO
from pathlib import Path
from typing import Any

import tomli_w
from django.core.management import call_command
from django.db import connections

from console.setup import contents, project
from rehearsal.scenarios import Scenario
from runtime.home import current_home, open_private
from runtime.processes import Stack
from sandbox import Sandbox

LOOK_EVERY_SECONDS = 0.25
STALLED_AFTER_SECONDS = 90


def log_file() -> Path:
    return current_home() / "spillway.log"


def configuration_file(**tables: Any) -> Path:
    path = current_home() / "spillway.toml"
    with open_private(path, "w") as file:
        file.write(tomli_w.dumps(tables))
    return path


def apply_tables(**tables: Any) -> None:
    """`spillway apply`, with the file's tables as arguments."""
    call_command("apply", configuration_file(**tables), stdout=StringIO())


def configure(scenarios: Sequence[Scenario]) -> None:
    """Apply the scenarios' configuration, and install the app that it needs, as an operator would."""
    tables: defaultdict[str, list[Any]] = defaultdict(list)
    for scenario in scenarios:
        for name, entries in scenario.configuration().items():
            tables[name] += entries
    apply_tables(account={"api_limit": "190/10s"}, **tables)
    install_app(scenarios[0].sandbox)


def install_app(sandbox: Sandbox, *calling_types: str) -> None:
    """Download the project and install it. As an operator would, name the records that run imports."""
    flows = [workflow.flow for workflow in sandbox.hubspot.workflows.by_id.values()]
    planned = contents.plan(calling_types=[*calling_types, *(flow["objectTypeId"] for flow in flows)])
    sandbox.hubspot.install(project.files(planned))


@contextmanager
def staged(sandbox: Sandbox, scenarios: Sequence[Scenario], **stack_options: Any) -> Iterator[Stack]:
    """Spillway's real processes, configured for the scenarios and connected to the sandbox."""
    os.environ.update(sandbox.environ())
    call_command("migrate", verbosity=0)
    configure(scenarios)
    connections.close_all()
    with Stack(log=log_file(), **stack_options) as stack:
        sandbox.connect(stack.url)
        yield stack


def follow(scenario: Scenario) -> Iterator[int]:
    """Yield how much is left, until that is nothing or has stopped changing."""
    left, changed_at = scenario.left(), time.monotonic()
    yield left
    while left and time.monotonic() - changed_at < STALLED_AFTER_SECONDS:
        time.sleep(LOOK_EVERY_SECONDS)
        if (now_left := scenario.left()) != left:
            left, changed_at = now_left, time.monotonic()
        yield left

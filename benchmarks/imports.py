"""An import beside dlt, timed in the sandbox from the first page request to the answer to the last write."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from io import StringIO

from django.core.management import call_command

from benchmarks import rig
from benchmarks.results import TIMES, Row, duration, expect
from portal.models import Account
from rehearsal.stage import apply_tables
from runtime.home import current_home
from runtime.supervisor import PROJECT_ROOT
from runtime.waiting import wait_until
from sandbox import Sandbox
from sandbox.hubspot import run_import

ROWS = 10_000
PAGE_SIZE = 100
PAGE_LATENCY, BATCH_LATENCY = 0.05, 0.15


def beside_dlt(scale: rig.Scale) -> Iterator[Row]:
    rows = scale(ROWS)
    # Each page names the next, so they come one by one. Then the last batch is still to be written.
    least = -(-rows // PAGE_SIZE) * PAGE_LATENCY + BATCH_LATENCY
    ours = _measure(rows, _pull)
    default, tuned = _measure(rows, _dlt), _measure(rows, partial(_dlt, tuning="tuned"))
    work = f"{rows:,} rows"
    yield Row(f"{work}, beside dlt's defaults", duration(ours), duration(default), default / ours)
    yield Row(
        f"{work}, beside dlt tuned", duration(ours), duration(tuned), tuned / ours, "ahead", ours < tuned
    )
    yield Row(
        f"{work}, beside the least possible",
        duration(ours),
        duration(least),
        least / ours,
        f"within 1.25{TIMES} of it",
        is_met=ours <= 1.25 * least,
    )
    filling = _measure(rows, partial(_pull, overwrite=False))
    yield Row(f"{work}, filling blanks only (a read before each write)", duration(filling))
    linking = _measure(rows, _import_for_an_event)
    yield Row(f"{work}, each associated with an event (a call after each write)", duration(linking))


def _measure(rows: int, import_all: Callable[[Sandbox], None]) -> float:
    with rig.fresh_sandbox() as sandbox:
        source, hubspot = sandbox.events, sandbox.hubspot
        registrants = source.fill(rows)
        source.latency, hubspot.latency = PAGE_LATENCY, BATCH_LATENCY
        with rig.timed():
            import_all(sandbox)
        wanted = {(registrants[n]["email"], registrants[n]["first_name"]) for n in range(rows)}
        contacts = [record.properties for record in hubspot.crm.contacts.records.values()]
        expect(
            "Wrong or missing contacts",
            wanted ^ {(each["email"], each["firstname"]) for each in contacts},
            set(),
        )
        expect("Rows written, and 429s", (len(hubspot.crm.writes), hubspot.throttled), (rows, 0))
        return hubspot.calls("/batch/")[-1].at + BATCH_LATENCY - source.requests[0].at


def _pull(sandbox: Sandbox, *, overwrite: bool = True) -> None:
    _add_source(sandbox, overwrite=overwrite)
    with rig.product(sandbox):
        call_command("pull", "registrants", "--wait", stdout=StringIO(), stderr=StringIO())


def _import_for_an_event(sandbox: Sandbox) -> None:
    _add_source(sandbox, overwrite=True)
    hubspot, events = sandbox.hubspot, sandbox.hubspot.crm.type("events").id
    event = hubspot.crm.add(events)
    workflow = hubspot.workflows.add(run_import("registrants"), object_type=events)
    with rig.product(sandbox):
        [enrollment] = hubspot.engine.enroll(workflow, [event])
        wait_until(lambda: enrollment.is_finished, timeout=rig.PATIENCE, what="the import action")
    expect("Associated contacts", len(hubspot.crm.associated(events, event)), sandbox.events.rows.count)


def _add_source(sandbox: Sandbox, *, overwrite: bool) -> None:
    Account.objects.update_or_create(defaults={"upserts_by_email": True})  # As a test of the account finds.
    source = {
        "key": "registrants",
        "base_url": sandbox.events.url,
        "secret_env": "EVENTS_API_KEY",
        "limits": ["50/1s"],
        "request": {"path": "/events/1042/registrants", "query": {"limit": PAGE_SIZE}},
        "records": "items",
        "record_id": "id",
        "paging": {"style": "token", "next": "next", "param": "cursor"},
        "mappings": [
            {"path": "email", "property": "email"},
            {"path": "first_name", "property": "firstname", "overwrite": overwrite},
        ],
    }
    apply_tables(account={"api_limit": "190/10s"}, source=[source])


def _dlt(sandbox: Sandbox, *, tuning: str = "") -> None:
    offline = {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": str(current_home() / "dlt")}
    command = [sys.executable, "-m", "benchmarks.peers.dlt_import", sandbox.events.url, tuning]
    subprocess.run(command, cwd=PROJECT_ROOT, env=os.environ | offline, check=True)

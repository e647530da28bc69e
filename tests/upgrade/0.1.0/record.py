"""Made the data beside it. It runs at 0.1.0 (commit b309c05) only, whose names it uses.

Copy it into a checkout of that commit, anywhere under tests/, and run `pytest` on the copy. The data is what
users hold, so it is never made again by later code: a later release gets a folder and a script of its own.
"""

import io
import json
import math
import socket
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from celery import current_app
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.test import Client
from django.utils import timezone
from django_celery_beat.schedulers import DatabaseScheduler
from throttling.release import batches, loop

from console.accounts import create_account
from console.roles import Role
from core.models import Alert
from enrichment.models import Job, Vendor
from paging.models import Run
from sandbox import faults
from sandbox.hubspot import enrich, gate, run_import, send_email
from sentinel.models import Incident
from tests.console.data import post_operation
from tests.enrichment.helpers import drain
from tests.paging.conftest import take_turn
from throttling.models import Arrival, Gate, SuppressionImport, Triage

HERE = Path(__file__).parent
START = datetime(2027, 1, 4, 7, tzinfo=UTC)
PASSWORD = "a quiet reservoir 41"
CONFIGURATION = """
gate = [
  { key = "newsletter", caps = ["2/1d"] },
  { key = "nurture", caps = ["500/1h", "5000/1d"] },
  { key = "offers", paused = true },
  { key = "webinar", paused = true },
  { key = "reminders", paused = true },
  { key = "receipts", paused = true },
  { key = "digest", when_capped = "hold", repeat_guard = "" },
  { key = "weekdays", pace = "even", send_days = ["mon"], send_hours = "09:00-17:00", time_zone = "CET" },
]

[account]
caps = ["20000/1d"]
frequency_cap = "2/7d"
api_limit = "190/10s"

[suppression]
bounce_period = "45d"

[[workflow]]
id = "1650000001"
threshold = "2/5m"
on_breach = "hold"

[[vendor]]
key = "acme"
preset = "async-queue"
base_url = "http://sandbox.test/vendor"
secret_env = "ACME_API_KEY"
mode = "callback"

[[source]]
key = "registrants"
base_url = "http://sandbox.test/events-api"
secret_env = "EVENTS_API_KEY"
schedule = "0 6 * * *"
associate = false
variables = { event_id = "1042" }
request = { path = "/events/{{event_id}}/registrants", query = { limit = 5, since = "{{since}}" } }
records = "items"
paging = { style = "offset", param = "offset" }
mappings = [{ path = "email", property = "email" }, { path = "first_name", property = "firstname" }]
"""


@pytest.fixture
def quick_password_hashing():
    """Passwords are stored as an installation stores them."""


@pytest.fixture
def installation(transactional_db, sandbox, settings, monkeypatch, time_machine, configure, work):
    settings.SECRET_KEY = "the-key-of-the-upgrade-test-which-guards-nothing"
    resolve = socket.getaddrinfo

    def to_sandbox(host, port, *more, **named):
        address = ("127.0.0.1", sandbox.port) if host == "sandbox.test" else (host, port)
        return resolve(*address, *more, **named)

    monkeypatch.setattr(socket, "getaddrinfo", to_sandbox)
    time_machine.move_to(START)
    configure(CONFIGURATION)
    DatabaseScheduler(current_app)._finalize.cancel()  # As beat starts.
    return Installation(sandbox, work, time_machine)


class Installation:
    def __init__(self, sandbox, work, clock):
        self.sandbox, self.hubspot, self.work, self.clock = sandbox, sandbox.hubspot, work, clock
        for role in Role:
            create_account(username=role.value.lower(), password=PASSWORD, role=role)
        self.client = Client()
        self.client.post("/admin/login/", {"username": "administrator", "password": PASSWORD})

    def press(self, path, **fields):
        post_operation(self.client, f"/admin/{path}/", **fields)

    def flow(self, name, *steps, **more):
        return self.hubspot.workflows.add(*steps, name=name, **more)

    def enroll(self, flow, *names):
        crm = self.hubspot.crm
        return self.hubspot.engine.enroll(flow, [crm.add_contact(f"{name}@example.com") for name in names])

    def send(self, key, *names):
        return self.enroll(self.flow(key.title(), gate(key), send_email()), *names)

    def resume(self, key):
        self.press(f"throttling/gate/{Gate.objects.get(key=key).pk}/resume", reason="Checked the copy")

    def wait(self, **span):
        self.clock.shift(timedelta(**span))

    def upload(self, name, address):
        file = SimpleUploadedFile(name, f"Email\n{address}\nnot an address\n".encode())
        self.press("throttling/suppressionimport/upload", file=file, suppress_as="unsubscribed")
        self.work("throttling.import_lists")
        return SuppressionImport.objects.get(name=name)

    def suppress(self):
        self.hubspot.mail.unsubscribe("unsubscribed@example.com")
        self.hubspot.mail.bounce("bounced@example.com")
        self.work("portal.sync_account", "throttling.sync_suppression")
        typed = "typed@example.com\n@rival.example"
        self.press("throttling/suppressionentry/suppress", addresses=typed, reason="Asked by phone")
        file = self.upload("leavers.csv", "imported@example.com")
        self.press(f"throttling/suppressionimport/{file.pk}/confirm", reason="From the old system")
        self.work("throttling.import_lists")
        self.upload("waiting.csv", "previewed@example.com")

    def erase(self):
        self.send("nurture", "erased")
        post_operation(self.client, "/admin/lookup/erase/?q=erased@example.com", reason="Their request")

    def buy(self):
        flow = self.flow("Enrich", enrich("acme", wait=True))
        self.enroll(flow, "bought")
        drain(self.sandbox)
        self.sandbox.vendor.processing_time = math.inf
        self.enroll(flow, "submitted")
        drain(self.sandbox)
        vendor = Vendor.objects.get().pk
        self.sandbox.vendor.fail(faults.answer(402))
        self.enroll(flow, "unsent")
        drain(self.sandbox)
        self.press(f"enrichment/vendor/{vendor}/resume_calls", reason="Topped up")
        self.enroll(self.flow("Mistyped", enrich("acne")), "mistyped")

    def start_import(self):
        """Of four pages, one is written, one only read, and two are unread."""
        events = self.sandbox.events
        events.style = "offset"
        events.fill(20)
        self.enroll(self.flow("Import", run_import("registrants")), "organizer")
        events.fail(faults.server_error(), skip=1, times=math.inf)
        take_turn(Run.objects.get())
        events.recover()
        events.fail(faults.server_error(), skip=1, times=math.inf)
        with self.hubspot.outage():
            run = take_turn(Run.objects.get())
        assert (run.read, run.pending) == (10, 5)

    def hold(self, runaway):
        [failing] = self.send("reminders", "failing")
        self.hubspot.completions.refused_ids[failing.executions[0].callback_id] = 500
        self.resume("reminders")
        while not Arrival.objects.filter(state="resting"):
            self.wait(seconds=5)
            loop.release_due(linger=0)

        self.send("newsletter", "sent1", "sent2", "queued1", "queued2")
        self.send("offers", "paused")
        digest = self.flow("Digest", gate("digest"), send_email(), re_enroll=True)
        [first] = self.enroll(digest, "frequent")
        for _ in range(2):
            self.hubspot.engine.enroll(digest, [first.object_id])
        self.enroll(runaway, "early1", "early2", "quarantined1", "quarantined2")
        self.hubspot.engine.enroll(runaway, [self.hubspot.crm.add_contact("discarded@bulk.example")])

        [parked] = self.send("webinar", "parked")
        parked.workflow.edit(isEnabled=False)
        self.work("sentinel.sync_workflows")
        self.resume("webinar")
        self.wait(seconds=5)
        loop.release_due(linger=0)

        self.send("receipts", "releasing")
        self.resume("receipts")
        self.wait(seconds=5)
        batches.claim()  # The worker stops before its call.
        self.client.post("/admin/throttling/triage/groups/", {"discard": "domain=bulk.example"})
        self.press(f"throttling/triage/{Triage.objects.get().pk}/discard", reason="A bulk edit")
        self.work("throttling.run_triage")

    def alert(self):
        self.send("nurtrue", "typo")
        with self.hubspot.outage():
            self.work("throttling.sync_suppression")
        dismissed = Alert.objects.get(cause="vendor:unknown:acne")
        self.press(f"core/alert/{dismissed.pk}/dismiss_one", reason="Corrected")
        self.work("core.deliver_alerts")


def outside_world(sandbox):
    """What HubSpot, the vendor and Slack know at the moment of the backup."""
    hubspot = sandbox.hubspot
    return {
        "now": timezone.now().isoformat(),
        "contacts": {key: each.properties for key, each in hubspot.crm.contacts.records.items()},
        "workflows": [each.flow for each in hubspot.workflows.by_id.values()],
        "blocked": [
            {"id": each.id, "workflow": each.workflow.id, "contact": each.object_id, "outputs": each.outputs}
            for each in hubspot.engine.enrollments
            if each.is_blocked
        ],
        "vendor_jobs": [
            {"id": job.id, "given": job.given, "callback_url": job.callback_url}
            for job in sandbox.vendor.jobs.values()
            if not job.is_ready
        ],
        "registrants": sandbox.events.rows.count,
        "slack": sandbox.slack.texts,
    }


def test_record(installation, sandbox):
    runaway = installation.flow("Lead nurture", gate("nurture"), send_email())
    installation.suppress()
    installation.erase()
    installation.wait(hours=2)
    installation.buy()
    installation.start_import()
    installation.hold(runaway)
    installation.alert()

    states = dict(Arrival.objects.unanswered().values_list("email", "state"))
    assert set(states.values()) == set(Arrival.State.values) - {"allowed"}, states
    assert Incident.objects.get().state == "open"
    assert [purchase.email[:3] for purchase in sandbox.vendor.purchases] == ["bou", "sub"]
    assert len(set(Job.objects.values_list("state", flat=True))) == 3
    export = io.StringIO()
    call_command("export", stdout=export)
    (HERE / "export.toml").write_text(export.getvalue())
    call_command("backup", HERE / "backup.tar")
    (HERE / "outside.json").write_text(json.dumps(outside_world(sandbox)) + "\n")

from datetime import timedelta

import time_machine
from auditlog.models import LogEntry
from django.utils import timezone

from console.models import WebhookEvent
from paging.models import Row
from tests.console import data
from throttling.models import Arrival


def test_old_history_goes_and_every_promise_still_holds(contact_ids, sandbox, work):
    hubspot = sandbox.hubspot
    hubspot.webhooks.send([hubspot.webhooks.event("object.propertyChange", "1", propertyName="city")])
    work("console.dispatch_events")
    history = (Arrival.objects.filter(due_at=None), Row.objects, LogEntry.objects, WebhookEvent.objects)
    held, purchases, writes = (
        Arrival.objects.held().count(),
        len(sandbox.vendor.jobs),
        len(hubspot.crm.writes),
    )

    work("console.prune")
    assert all(rows.exists() for rows in history)

    with time_machine.travel(timezone.now() + timedelta(days=91)):
        work("console.prune")
        assert [rows.count() for rows in history] == [0, 0, 0, 0]
        assert Arrival.objects.held().count() == held > 0

        data.enrich_contacts(sandbox, contact_ids[:1])
        data.import_registrants(work)
        unsubscribed = {"contact_id": contact_ids[1], "email": "contact1@larkfield-freight.com"}
        answer = sandbox.post("/api/gate", gate="newsletter", **unsubscribed).json

    assert answer["reason"] == "suppressed"
    assert (len(sandbox.vendor.jobs), len(hubspot.crm.writes)) == (purchases, writes)

"""Releasing and discarding a blow-out's holds, beside the most that HubSpot's API allows."""

import time
from collections import Counter
from collections.abc import Iterator

from django.utils import timezone

from benchmarks import gate, rig
from benchmarks.results import Row, duration, expect
from portal.client import Lane
from portal.completions import BATCH_SIZE, BLOCK_GRACE
from rehearsal.stage import apply_tables
from runtime.waiting import wait_until
from sentinel.models import Incident
from sentinel.services import incidents
from throttling.models import Arrival, Triage
from throttling.services import triage

HOLDS = 50_000
WINDOW = 10  # Seconds.
CALLS = 190


def holds(scale: rig.Scale) -> Iterator[Row]:
    for action, reason in ((Triage.Action.RELEASE, "ok"), (Triage.Action.DISCARD, "discarded")):
        yield _measure(action, reason, count=scale(HOLDS), calls=max(10, scale(CALLS)))


def _measure(action: Triage.Action, reason: str, *, count: int, calls: int) -> Row:
    with rig.fresh_sandbox() as sandbox:
        hubspot = sandbox.hubspot
        hubspot.limits, hubspot.latency = [(calls, WINDOW)], 0.15
        apply_tables(
            account={"api_limit": f"{calls}/{WINDOW}s"}, gate=[{"key": gate.GATE, "caps": [rig.NO_LIMIT]}]
        )
        with rig.product(sandbox):
            held = gate.blow_out(sandbox, count)
            incidents.close(incident=Incident.objects.get(), by="benchmark", now=timezone.now())
            time.sleep(BLOCK_GRACE.total_seconds())
            with rig.timed() as watch:
                job = triage.preview(
                    action=action, arrivals=Arrival.objects.all(), scope="All", now=timezone.now()
                )
                triage.start(triage=job, by="benchmark", reason="Benchmark")
                wait_until(
                    lambda: not hubspot.engine.states["blocked"], timeout=rig.PATIENCE, what="every hold"
                )
        log = hubspot.completions.log
        told = Counter((each.verdict, each.outputs["reason"]) for each in log)
        expect("Completions, and 429s", (dict(told), hubspot.throttled), ({("applied", reason): held}, 0))
        expect("Emails", len(hubspot.mail.sent), count if reason == "ok" else count - held)
    per_window = int(calls * Lane.COMPLETIONS.value) * BATCH_SIZE
    used = rig.allowance_used([each.at for each in log], count=per_window, seconds=WINDOW)
    return Row(
        f"{action.label} {held:,} holds",
        f"{duration(watch.seconds)}, {used * per_window / WINDOW:,.0f}/s",
        f"its share of HubSpot's limit: {per_window / WINDOW:,.0f}/s",
        used,
        "90% of it",
        is_met=used >= 0.9,
    )

"""Other things that people wait for, each on a small input and on ten times the usual one."""

import subprocess
from collections.abc import Iterator

from django.urls import reverse
from django.utils import timezone

from benchmarks import history, rig
from benchmarks.results import Row, duration, expect
from benchmarks.visitor import Visitor, logged_in
from console import retention
from portal.models import EmailEventCursor
from rehearsal.stage import apply_tables
from runtime.home import current_home
from runtime.waiting import wait_until
from suppression.models import SuppressionEntry
from suppression.services import sync
from throttling.models import Arrival, Gate, Triage

FILE_ROWS = (1_000, 1_000_000)
UNSUBSCRIBES = (1_000, 200_000)
ARRIVALS = (5_000, 500_000)


def suppression(scale: rig.Scale) -> Iterator[Row]:
    for count in map(scale, FILE_ROWS):
        seconds = _import_file(count)
        yield Row(
            f"`spillway suppress`, {count:,} rows", duration(seconds), "", None, "under 60 s", seconds < 60
        )
    for count in map(scale, UNSUBSCRIBES):
        yield Row(f"First sync of {count:,} unsubscribes", duration(_sync(count)))


def console(scale: rig.Scale) -> Iterator[Row]:
    for measure in (_triage, _history, _prune):
        for count in map(scale, ARRIVALS):
            for work, seconds in measure(count):
                yield Row(work, duration(seconds))


def erase(visitor: Visitor, address: str) -> float:
    theirs = Arrival.objects.filter(email=address)
    expect(f"{address} has a history", theirs.exists(), True)
    page = visitor.submit(f"{reverse('console:erase')}?q={address}", reason="Benchmark")
    expect(f"{address} is still stored", theirs.exists(), False)
    return page.seconds


def _import_file(count: int) -> float:
    file = current_home() / "list.csv"
    file.write_text("Email,First name\n" + "".join(f"{history.address(n)},Mira\n" for n in range(count)))
    with rig.fresh_sandbox(), rig.timed() as watch:
        subprocess.run([*rig.SPILLWAY, "suppress", str(file)], stdout=subprocess.DEVNULL, check=True)
    expect("Entries", SuppressionEntry.objects.count(), count)
    return watch.seconds


def _sync(count: int) -> float:
    with rig.fresh_sandbox() as sandbox:
        for n in range(count):
            sandbox.hubspot.mail.unsubscribe(
                history.address(n), at=timezone.now().timestamp() - count + n - 60
            )
        apply_tables(account={"api_limit": "190/10s"})
        synced = EmailEventCursor.objects.filter(
            name__in=list(map(str, sync.READERS)), synced_until__isnull=False
        )
        with rig.product(sandbox), rig.timed() as watch:
            rig.run_task("suppression.sync")
            wait_until(lambda: synced.count() == len(sync.READERS), timeout=rig.PATIENCE, what="the sync")
    expect("Entries", SuppressionEntry.objects.count(), count)
    return watch.seconds


def _triage(count: int) -> Iterator[tuple[str, float]]:
    with rig.fresh_sandbox() as sandbox:
        apply_tables(gate=history.GATES[:1])
        history.add_quarantined(count)
        with rig.product(sandbox) as stack, logged_in(stack.url) as visitor:
            link = reverse("admin:throttling_triage")
            groups = visitor.open(link)
            expect("The page shows the total", f"{count:,}" in groups.text, True)
            yield f"Triage: the groups of {count:,} held contacts", groups.seconds
            preview = visitor.submit(link, release="")
            yield f"Triage: preview the release of {Triage.objects.get().total:,} of them", preview.seconds


def _history(count: int) -> Iterator[tuple[str, float]]:
    with rig.fresh_sandbox() as sandbox:
        apply_tables(gate=history.GATES[:1])
        history.add_arrivals(count, days=6)
        with rig.product(sandbox) as stack, logged_in(stack.url) as visitor:
            link = reverse("admin:throttling_gate_backtest", args=[Gate.objects.get().pk])
            page = visitor.open(f"{link}?caps=2000/1h", times=1)
            expect("The page shows a result", "Longest wait" in page.text, True)
            yield f"Back-test a cap on a week of {count:,} arrivals", page.seconds
            yield f"Erase a person among {count:,} arrivals", erase(visitor, history.address(1))


def _prune(count: int) -> Iterator[tuple[str, float]]:
    with rig.fresh_sandbox():
        apply_tables(gate=history.GATES)
        history.add_arrivals(count, days=10, until_days_ago=91)
        with rig.timed() as watch:
            for part in retention.PARTS:
                retention.prune(part=part, now=timezone.now())
        expect("Arrivals left", Arrival.objects.count(), 0)
        yield f"Prune {count:,} arrivals", watch.seconds

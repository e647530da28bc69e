"""A backfill through a waterfall of two vendors, as an operator goes about it in the console."""

import re
from collections.abc import Iterator

from django.urls import reverse

from benchmarks import rig
from benchmarks.results import Row, duration, expect
from benchmarks.visitor import Visitor, logged_in
from enrichment import links
from enrichment.models import Backfill, Job, Vendor
from enrichment.models.jobs import UNSENT
from rehearsal.stage import apply_tables
from runtime.waiting import wait_until
from sandbox import Sandbox

CONTACTS = (1_000, 20_000, 200_000)
Stage = Backfill.Stage


def waterfall(scale: rig.Scale) -> Iterator[Row]:
    """The smallest is over before the workers have begun on its jobs, so growth is judged from the next."""
    few, usual, many = map(scale, CONTACTS)
    small, tenth, large = (dict(_measure(count)) for count in (few, usual, many))
    for work, seconds in large.items():
        yield Row(
            work,
            f"{duration(small[work])}, {duration(tenth[work])}, {duration(seconds)}",
            target="linear",
            is_met=seconds / tenth[work] <= many / usual,
        )


def _measure(count: int) -> Iterator[tuple[str, float]]:
    with rig.fresh_sandbox() as sandbox:
        sandbox.hubspot.limits = []
        leads = sandbox.hubspot.lists.add("Leads", sandbox.hubspot.crm.add_contacts(count))
        vendors = [_vendor(sandbox, "apollo"), _vendor(sandbox, "pdl") | {"on_miss": "apollo"}]
        apply_tables(account={"api_limit": "10000/10s"}, vendor=vendors)
        with rig.product(sandbox) as stack, logged_in(stack.url) as visitor:
            yield from _backfill(visitor, leads.id, count)
        expect("Paid twice", sandbox.pdl.paid_twice + sandbox.apollo.paid_twice, [])


def _vendor(sandbox: Sandbox, preset: str) -> dict[str, object]:
    stand_in = getattr(sandbox, preset)
    return {
        "key": preset,
        "preset": preset,
        "base_url": stand_in.url,
        "secret_env": rig.in_environment(f"{preset.upper()}_API_KEY", stand_in.api_key),
        "limits": ["2/1m"],  # So that the backlog stays.
        "daily_budget": 10 * CONTACTS[-1],
    }


def _backfill(visitor: Visitor, list_id: str, count: int) -> Iterator[tuple[str, float]]:
    vendor, choose = Vendor.objects.get(key="pdl"), reverse("admin:enrichment_backfill_choose_list")
    chosen = visitor.submit(choose, list_id=list_id, vendor=str(vendor.pk), confirmed="")
    yield "Choose the list", chosen.seconds
    yield "From there until the cost is known", chosen.seconds + _until(Stage.DRAFT)

    backfill = Backfill.objects.get()
    start = reverse("admin:enrichment_backfill_start", args=[backfill.pk])
    quote = visitor.open(start)
    expect("The quote has everyone", f"{count:,} may be bought" in quote.text, True)
    yield "Show the quote", quote.seconds
    shown = dict(re.findall(r'name="(facts|prices)" value="(\w+)"', quote.text))
    started = visitor.submit(start, **shown, confirmed="")
    yield "Start", started.seconds
    yield "From there until every contact has a job", started.seconds + _until(Stage.READ)
    expect("Jobs", vendor.jobs.count(), count)

    pages = {
        "The backfill's page": backfill.get_absolute_url(),
        "The list of its jobs": links.jobs(backfill=backfill.pk),
        "The vendor's page": vendor.get_absolute_url(),
    }
    for name, link in pages.items():
        yield name, visitor.open(link).seconds
    stop = reverse("admin:enrichment_backfill_stop", args=[backfill.pk])
    stopped = visitor.submit(stop, confirmed="")
    yield "Stop", stopped.seconds
    yield "From there until all are cancelled", stopped.seconds + _until(Stage.STOPPED)
    expect("Jobs left to send", Job.objects.filter(state__in=UNSENT).count(), 0)


def _until(stage: Stage) -> float:
    with rig.timed() as watch:
        wait_until(Backfill.objects.filter(stage=stage).exists, timeout=rig.PATIENCE, what=stage.label)
    return watch.seconds

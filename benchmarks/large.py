"""The gate and the console on a database with five million executions and emails, and a million jobs."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from django.urls import reverse
from django.utils import timezone

from benchmarks import gate, history, rig, waits
from benchmarks.results import Row, duration, expect
from benchmarks.visitor import Page, Visitor, logged_in
from console import navigation
from rehearsal.stage import apply_tables
from runtime.waiting import wait_until
from sandbox.hubspot.large_account import add_large_account
from sentinel.models import EmailStep
from throttling.services import plans

EXECUTIONS = 5_000_000
JOBS = 1_000_000
SENDS = 5_000_000
PLANNED = 40_000
DAYS = 89  # Within the default retention, so that nothing is being pruned meanwhile.
PERSON = history.address(4321)
PAGE_TARGET = 0.2
LISTS_SHOWN = 5
# These change something, download a file, or are measured by `waits.console`.
NOT_PAGES = re.compile(r"/(logout|export|delete|backtest)|\.zip")


def gate_and_console(scale: rig.Scale) -> Iterator[Row]:
    empty = gate.measure_product(scale, gate.enroll)
    with rig.fresh_sandbox() as sandbox:
        apply_tables(gate=history.GATES, vendor=[history.VENDOR])
        history.add_arrivals(scale(EXECUTIONS), days=DAYS)
        history.add_sends(scale(SENDS), days=DAYS)
        history.add_jobs(scale(JOBS), days=DAYS)
        gate.prepare(scale, cap=gate.UNCAPPED)
        full = gate.load_product(sandbox, gate.enroll, scale(gate.REQUESTS))
        expect("Emails", full.mailed, full.mailable)
        ratio = full.rate / empty.rate
        work = f"The gate, with {scale(EXECUTIONS):,} executions stored"
        yield Row(work, str(full), f"empty database: {empty}", ratio, "within 20%", is_met=ratio >= 0.8)

        _add_paused_plan(scale(PLANNED))
        add_large_account(sandbox.hubspot)
        with rig.product(sandbox) as stack, logged_in(stack.url) as visitor:
            rig.run_task("sentinel.sync_workflows")
            wait_until(EmailStep.objects.exists, timeout=rig.PATIENCE, what="Coverage")
            gate.blow_out(sandbox, scale(gate.REQUESTS))
            yield from _page_rows(_tour(visitor))
            yield Row("Erasing a person", duration(waits.erase(visitor, PERSON)))


def _add_paused_plan(count: int) -> None:
    """Paused, because the sandbox knows nothing of these holds."""
    plan = history.add_draft(count)
    plans.confirm(plan, now=timezone.now())
    plans.pause(plan, now=timezone.now())
    history.add_planned(plan, count)


def _tour(visitor: Visitor) -> list[Page]:
    """Each page of the menu or the overview, with each of its filters, a search, and each kind of row."""
    pages = [visitor.open("/admin/"), visitor.open(f"/admin/lookup/?q={PERSON}")]
    seen: set[str] = set()

    def follow(links: list[str]) -> list[Page]:
        kinds = {_kind(link): link for link in reversed(links) if not NOT_PAGES.search(link)}
        new = [link for kind, link in kinds.items() if kind not in seen]
        seen.update(kinds)
        return [visitor.open(link) for link in reversed(new)]

    for page in follow([*_menu(), *pages[0].links]):
        search = [f"{page.url.path}?q={PERSON}"] if 'id="searchbar"' in page.text else []
        pages += [page, *follow([*search, *(link for link in page.links if link.startswith(page.url.path))])]
    return pages


def _menu() -> Iterator[str]:
    for entry in chain(*navigation.SECTIONS.values()):
        for target in (page.target for page in entry.pages):
            yield reverse(target if ":" in target else f"admin:{target.lower().replace('.', '_')}_changelist")


def _kind(link: str) -> str:
    """Links that differ only in an id, a date or a domain lead to the same kind of page."""
    return re.sub(r"\d+", "0", link)


def _page_rows(pages: list[Page]) -> Iterator[Row]:
    """The slowest lists, each with its slowest view. The rest share one row."""
    by_list = defaultdict(list)
    for page in sorted(pages, key=lambda page: page.seconds, reverse=True):
        by_list["/".join(page.url.path.split("/")[:4])].append(page)
    lists = list(by_list.values())
    for slowest, *others in lists[:LISTS_SHOWN]:
        yield _page_row(
            f"`{slowest.url.raw_path.decode():.70}`, slowest of {len(others) + 1}", slowest.seconds
        )
    rest = list(chain(*lists[LISTS_SHOWN:]))
    yield _page_row(f"Slowest of {len(rest)} other pages", rest[0].seconds)
    missed = sum(page.seconds >= PAGE_TARGET for page in pages)
    yield Row(f"Pages that take over {duration(PAGE_TARGET)}", f"{missed} of {len(pages)}")


def _page_row(work: str, seconds: float) -> Row:
    return Row(work, duration(seconds), target=f"under {duration(PAGE_TARGET)}", is_met=seconds < PAGE_TARGET)

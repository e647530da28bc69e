"""The groups that quarantined contacts fall into. Choosing one narrows all the others."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlencode

from django.db.models import Count, Exists, F, Func, OuterRef, QuerySet, TextField, Value
from django.db.models.functions import TruncMinute
from django.utils import timezone

from core.text import clock
from reputation.selectors.providers import providers_of
from sentinel.models import WatchedWorkflow
from suppression.models import SuppressionEntry
from throttling.models import Arrival
from throttling.models.arrivals import ArrivalQuerySet
from throttling.selectors.reception import Origin

MOST_GROUPS = 12
# Groups are told apart by text. This stands for a blank, which a query string cannot tell from "any".
BLANK = "-"
TITLES = {
    "incident": "Incident",
    "minute": "Arrival minute",
    "workflow": "Workflow",
    "domain": "Email domain",
    "provider": "Mailbox provider",
    "enrollment": "Enrollment",
    "address": "Address",
}
_DOMAIN = Func(F("email"), Value("@"), Value(-1), function="split_part", output_field=TextField())


def has_bad_address() -> Exists:
    return Exists(SuppressionEntry.objects.undeliverable(timezone.now()).filter(address=OuterRef("email")))


class _Part(NamedTuple):
    """Contacts who are alike in all but their domains, which are too many to combine with the rest."""

    minute: datetime
    workflow: str
    is_repeat: bool
    incident: int | None
    gate_id: int
    size: int

    @property
    def enrollment(self) -> str:
        return "repeat" if self.is_repeat else "first"


@dataclass(frozen=True)
class Selection:
    """One group: the quarantined contacts who match all that is chosen."""

    chosen: dict[str, Any]  # By the names in TITLES.

    def arrivals(self) -> ArrivalQuerySet:
        rows, chosen = Arrival.objects.quarantined().alias(domain=_DOMAIN), dict(self.chosen)
        if minute := chosen.pop("minute", None):
            rows = rows.filter(received_at__gte=minute, received_at__lt=minute + timedelta(minutes=1))
        if enrollment := chosen.pop("enrollment", None):
            rows = rows.filter(is_repeat=enrollment == "repeat")
        if chosen.pop("address", None):
            rows = rows.filter(has_bad_address())
        if chosen.pop("provider", None):
            rows = rows.filter(domain__any=self._domains_of_provider)  # type: ignore[misc]
        columns = {"incident": "incident", "workflow": "workflow_id", "domain": "domain"}
        return rows.filter(
            **{columns[name]: "" if value == BLANK else value for name, value in chosen.items()}
        )

    @cached_property
    def parts(self) -> list[_Part]:
        """One reading serves the total, the origins and most breakdowns, so they also agree."""
        minute = TruncMinute("received_at", tzinfo=UTC)
        return list(map(_Part._make, _counted(self, minute, "workflow_id", "is_repeat", "incident", "gate")))

    @property
    def total(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def origins(self) -> list[Origin]:
        """As `reception.origins_of`."""
        sizes, incidents = Counter[tuple[str, int]](), dict[tuple[str, int], int | None]()
        for part in sorted(self.parts, key=lambda part: part.incident or 0):
            sizes[part.workflow, part.gate_id] += part.size
            incidents[part.workflow, part.gate_id] = part.incident
        return [Origin(*place, size, incidents[place]) for place, size in sizes.most_common()]

    @cached_property
    def _domains_of_provider(self) -> list[str]:
        providers = providers_of(Selection({}).count_by_domain)
        return [domain for domain, provider in providers.items() if provider == self.chosen["provider"]]

    @cached_property
    def count_by_domain(self) -> Counter[str]:
        return Counter(dict(_counted(self, _DOMAIN)))

    def groups(self, name: str, values: Iterable[str]) -> list["Group"]:
        """These domains or providers within it, even where nobody is held."""
        counts = self.count_by_domain
        if name == "provider":
            counts = Counter()
            for domain, provider in providers_of(self.count_by_domain).items():
                counts[provider] += self.count_by_domain[domain]
        labels = _labels(name, list(values))
        return [Group(labels[each], counts[each], urlencode(self.chosen | {name: each})) for each in labels]

    def labels(self) -> dict[str, str]:
        return {name: _labels(name, [value])[value] for name, value in self.chosen.items()}

    def in_words(self) -> str:
        parts = [
            label if name == "incident" else f"{TITLES[name]}: {label}"
            for name, label in self.labels().items()
        ]
        return "; ".join(parts) or "Everyone in quarantine"


@dataclass(frozen=True)
class Group:
    label: str
    count: int
    query: str  # Selects it.


@dataclass(frozen=True)
class Breakdown:
    title: str
    groups: list[Group]
    others: int  # Contacts in groups too small to list.


def breakdowns(selection: Selection) -> list[Breakdown]:
    """The largest groups within the selection, by each thing that it leaves open."""
    names = ("minute", "workflow", "domain", "enrollment", "incident")
    sizes = {name: Counter[Any]() for name in names if name not in selection.chosen}
    for name in sizes.keys() - {"domain"}:
        for part in selection.parts:
            sizes[name][getattr(part, name)] += part.size
    if "domain" in sizes:
        sizes["domain"].update(dict(_counted(selection, _DOMAIN).order_by("-count")[:MOST_GROUPS]))
    found = []
    for name, by_value in sizes.items():
        counts = {BLANK if value == "" else value: n for value, n in by_value.most_common(MOST_GROUPS)}
        labels = _labels(name, list(counts))
        groups = [
            Group(labels[value], counts[value], urlencode(selection.chosen | {name: value}))
            for value in (sorted(counts) if name == "minute" else counts)
        ]
        if name != "incident" or len(groups) > 1:
            found.append(Breakdown(TITLES[name], groups, max(selection.total - sum(counts.values()), 0)))
    return found


def _counted(selection: Selection, *by: Any) -> QuerySet[Any, Any]:
    return selection.arrivals().values_list(*by).annotate(count=Count("*"))


def _labels(name: str, values: list[Any]) -> dict[Any, str]:
    if name == "minute":
        return {value: clock.in_full(value) for value in values}
    if name == "incident":
        return {value: f"Incident {value}" for value in values}
    if name == "address":
        return {"bad": "Bounced or failed verification"}
    if name == "provider":
        return {value: value.title() for value in values}
    if name == "enrollment":
        return {"first": "First enrollment", "repeat": "Repeat enrollment"}
    known = WatchedWorkflow.objects.in_bulk(values) if name == "workflow" else {}
    return {value: "None given" if value == BLANK else str(known.get(value, value)) for value in values}

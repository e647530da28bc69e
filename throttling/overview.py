"""What the overview shows about sending."""

from datetime import datetime, timedelta

from django.db.models import Min, Sum
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone

from core.periods import DAY
from core.reports import Chart, Figure, Notice
from core.text import clock
from core.text.rates import format_span
from sentinel.models import Incident
from sentinel.selectors.workflows import name_some
from throttling import alerts, selectors
from throttling.models import Arrival, Gate, PlannedSend, SendCounter, SendingPolicy
from throttling.models.arrivals import ArrivalQuerySet
from throttling.rules.outcomes import State
from throttling.selectors import Backlog, arrivals_url, configuration, usage
from throttling.selectors.charts import traffic_chart

MOST_COUNTED = 10_000
MOST_GATES_SHOWN = 3
GONE_SHOWN_FOR = timedelta(days=7)


def notices(*, now: datetime) -> list[Notice]:
    found = []
    if selectors.is_everything_held():
        title, detail = "Everything is held", "No gate lets anyone through."
        if spared := selectors.spared_gates():
            title, detail = "Everything but must-send is held", f"Only these gates go on: {spared}."
        gates_url = reverse("admin:throttling_gate_changelist")
        found.append(Notice("danger", title, f"{detail} {first_deadline()}", gates_url))
    # A live incident has a notice of its own.
    live = list(Incident.objects.filter(closed_at=None).values_list("pk", flat=True))
    left = Arrival.objects.quarantined().exclude(incident=None).exclude(incident__in=live)
    if count := _count(left):
        detail = "Their incident is closed. They wait until someone releases or discards them."
        found.append(
            Notice("warning", f"{count} still in quarantine", detail, reverse("admin:throttling_triage"))
        )
    if count := _count(selectors.about_to_expire(now=now)):
        detail = "At its deadline a held contact moves on without the email."
        found.append(
            Notice("warning", f"{count} held and about to expire", detail, arrivals_url(show="expiring"))
        )
    found += _paused_gates()
    if count := _count(selectors.never_came_back(now=now).filter(ask_again_at__gt=now - GONE_SHOWN_FOR)):
        detail = "They got no email. Give the workflow a delay and another try, then enroll them again."
        title = f"{count} told to ask again never came back"
        found.append(Notice("warning", title, detail, arrivals_url(show="never_came_back")))
    return found


def _paused_gates() -> list[Notice]:
    paused = list(Gate.objects.filter(paused=True, is_unknown=False))
    if paused[MOST_GATES_SHOWN:]:
        detail = f"They let nobody through: {name_some(paused)}. {first_deadline(*paused)}"
        url = reverse("admin:throttling_gate_changelist", query={"paused__exact": 1, "is_unknown__exact": 0})
        return [Notice("warning", f"{len(paused):,} gates are paused", detail, url)]
    return [
        Notice(
            "warning",
            f"Gate {gate} is paused",
            f"It lets nobody through. {first_deadline(gate)}",
            gate.get_absolute_url(),
        )
        for gate in paused
    ]


def figures(*, now: datetime) -> list[Figure]:
    backlogs = list(selectors.backlogs(now=now).values())
    if not backlogs:
        return []
    day = SendCounter.objects.filter(minute__gt=now - DAY)
    arrived, sent = day.aggregate(Sum("arrived", default=0), Sum("sent", default=0)).values()
    longest = sorted(backlogs, key=lambda backlog: backlog.queued, reverse=True)[:MOST_GATES_SHOWN]
    quarantined = sum(backlog.held[State.QUARANTINED] for backlog in backlogs)
    return [
        Figure("Arrived", arrived, arrivals_url(received="day"), "Last 24 hours"),
        Figure("Let through", sent, reverse("admin:throttling_sendcounter_changelist"), "Last 24 hours"),
        Figure("Quarantined", quarantined, reverse("admin:throttling_triage")),
        *warm_up_figures(now=now),
        *(queue_figure(each, label=f"Queued at {each.gate}") for each in longest if each.queued),
    ]


def charts(*, now: datetime) -> list[Chart]:
    """All gates together, and the busiest."""
    day = SendCounter.objects.filter(minute__gt=now - DAY).values_list("gate", flat=True)
    busy = list(day.alias(total=Sum("arrived") + Sum("sent")).order_by("-total")[:2])
    if not busy:
        return []
    gate, account_caps = Gate.objects.get(pk=busy[0]), SendingPolicy.load().caps
    together = [traffic_chart(gate=None, caps=account_caps, now=now)] if account_caps or busy[1:] else []
    return [*together, traffic_chart(gate=gate, caps=gate.caps, now=now)]


def warm_up_figures(*, now: datetime) -> list[Figure]:
    """Empty unless a warm-up is under way."""
    settings = configuration.current()
    if not (state := settings.warm_up) or not (use := usage.warm_up_use(settings, now=now)):
        return []
    label = f"Warm-up step {state.position + 1} of {len(state.steps)}"
    sent = f"{use.used:,} of {use.cap.count:,}"
    return [Figure(label, sent, reverse(alerts.SENDING_RULES), f"Sent in 24 hours. {state.why}")]


def queue_figure(backlog: Backlog, *, label: str) -> Figure:
    hint = ""
    if finishes_at := backlog.finishes_at:
        hint = f"Finishes {clock.in_full(finishes_at)}"
        if expiring := backlog.outlook.expiring:
            hint += f". About {expiring:,} will expire"
    elif backlog.queued:
        hint = "Paused"
    return Figure(label, backlog.queued, arrivals_url(gate=backlog.gate.pk, outcome=State.QUEUED), hint)


def first_deadline(*stopped: Gate) -> str:
    """How long sending can stay stopped, at those gates or at all, before someone loses their email."""
    held, gates = Arrival.objects.held(), Gate.objects.all()
    if stopped:
        held, gates = held.filter(gate__in=stopped), gates.filter(pk__in=[gate.pk for gate in stopped])
    sentences = []
    if deadline := held.aggregate(first=Min("deadline"))["first"]:
        sentences.append(f"The first hold expires {clock.in_full(deadline)}, without its email.")
    if (
        plan := PlannedSend.objects.running(now=timezone.now())
        .filter(gate__in=gates)
        .order_by("deadline")
        .first()
    ):
        sentences.append(f"The planned send “{plan}” is useless after {clock.in_full(plan.deadline)}.")
    if shortest := gates.order_by("max_hold").first():
        sentences.append(f"At gate {shortest} a new hold expires after {format_span(shortest.max_hold)}.")
    return " ".join(sentences) or "There is no gate yet."


def _count(arrivals: ArrivalQuerySet) -> str:
    """In words, or "" for none."""
    count = arrivals.values("pk")[: MOST_COUNTED + 1].count()
    if count > MOST_COUNTED:
        return f"Over {MOST_COUNTED:,} contacts"
    return f"{count:,} contact{pluralize(count)}" if count else ""

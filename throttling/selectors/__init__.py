"""Backlogs and counts, for pages and alerts."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import urlencode

from django.db.models import Count, F, Q
from django.urls import reverse

from core.reports import Figure
from sentinel.models import Incident
from throttling.models import Arrival, Gate, SendingPolicy, Shortening
from throttling.models.arrivals import ArrivalQuerySet
from throttling.rules.decision import GateStatus
from throttling.rules.outcomes import HELD, OUTCOMES, State
from throttling.rules.outlook import HoldEnd, Outlook
from throttling.rules.queues import played_line
from throttling.selectors import configuration, forecast, lines, usage

# A refused caller counts as gone once it is this late.
OVERDUE = timedelta(hours=1)
EXPIRING_WITHIN = timedelta(days=2)


@dataclass(frozen=True)
class Backlog:
    gate: Gate
    status: GateStatus
    held: Counter[str]  # By state.
    outlook: Outlook

    @property
    def queued(self) -> int:
        return self.held[State.QUEUED]

    @property
    def finishes_at(self) -> datetime | None:
        """None if there is no queue, or it is not moving."""
        return self.outlook.finishes_at if self.queued and not self.status.is_paused else None

    def end_of_hold(self, arrival: Arrival) -> HoldEnd | None:
        """When a queued contact's hold is expected to end."""
        place, length = lines.place_in_line(arrival, self.status)
        outlook = self.outlook
        if self.status.goes_by_line:
            outlook = outlook.lines.get(played_line(self.status, arrival.line), Outlook())
        gone_since_forecast = max(outlook.total - length, 0)
        return outlook.end_of(gone_since_forecast + place)


def backlogs(*, now: datetime, renew: bool = False) -> dict[int, Backlog]:
    """Every gate, by id. With `renew`, no forecast that was kept will do."""
    settings = configuration.current()
    gates = settings.gates.values()
    statuses = usage.gate_statuses(settings, now=now)
    held: defaultdict[int, Counter[str]] = defaultdict(Counter)
    # With no state named, PostgreSQL counts from `arrival_queue` alone, in half the time.
    by_state = Arrival.objects.unanswered().values_list("gate", "state").annotate(count=Count("*"))
    for gate_id, state, count in by_state:
        if state in HELD:
            held[gate_id][state] = count
    queued = {gate.pk: held[gate.pk][State.QUEUED] for gate in gates}
    outlooks = forecast.outlooks(statuses, queued=queued, now=now, renew=renew)
    return {gate.pk: Backlog(gate, statuses[gate.pk], held[gate.pk], outlooks[gate.pk]) for gate in gates}


def has_holds_to_work_on(*, now: datetime) -> bool:
    """One look at the head of each state in `arrival_due`, however many are held."""
    heads = []
    for state in (*HELD, State.RELEASING, State.REFUSED):
        rows = Arrival.objects.unanswered().filter(state=state)
        rows = rows if state in (State.QUEUED, State.WORKFLOW_OFF) else rows.filter(due_at__lte=now)
        heads.append(rows.order_by("due_at").values("pk")[:1])
    return bool(heads[0].union(*heads[1:], Shortening.objects.values("pk"), all=True))


def is_everything_held() -> bool:
    return SendingPolicy.load().holds_everything


def spared_gates() -> str:
    """The must-send gates that go on while everything else is held, in words, or "" for none."""
    settings = configuration.current()
    spared = [key for key, gate in settings.gates.items() if not settings.policy.holds(gate)]
    return ", ".join(spared) if settings.policy.holds_everything else ""


def arrivals_url(**filters: object) -> str:
    return f"{reverse('admin:throttling_arrival_changelist')}?{urlencode(filters)}"


def never_came_back(*, now: datetime) -> ArrivalQuerySet:
    """Callers that could not wait, were told to ask again, and are well past their turn."""
    return Arrival.objects.filter(is_awaited=True, ask_again_at__lt=now - OVERDUE)


def about_to_expire(*, now: datetime) -> ArrivalQuerySet:
    """Holds in their last two days. Unless sending is stopped, also in the last quarter of their time."""
    soon = Arrival.objects.held().filter(due_at__lt=now + EXPIRING_WITHIN, deadline=F("due_at"))
    settings = configuration.current()
    paused = [gate.pk for gate in settings.gates.values() if gate.paused or settings.policy.holds(gate)]
    return soon.filter(Q(gate__in=paused) | Q(deadline__lt=now + (F("deadline") - F("received_at")) / 4))


def lead_up(incident: Incident) -> ArrivalQuerySet:
    """The arrivals that an incident counted before it opened, and those since that it let pass."""
    arrivals = Arrival.objects.filter(received_at__gt=incident.began_at)
    if incident.closed_at:
        arrivals = arrivals.filter(received_at__lte=incident.closed_at)
    if key := incident.workflow_id:
        gate_ids = list(Gate.objects.filter(key=key).values_list("pk", flat=True))
        arrivals = arrivals.filter(Q(workflow_id=key) | Q(workflow_id="", gate__in=gate_ids))
    return arrivals.filter(Q(incident=None) | Q(watched_reason__gt=""), state=State.ALLOWED)


def incident_numbers(*, incident_id: int) -> list[Figure]:
    """What became of an incident's contacts. Each figure opens its rows."""
    caught = Arrival.objects.filter(incident=incident_id, watched_reason="")  # A watch-only gate held nobody.
    counts = Counter(dict(caught.values_list("outcome").annotate(Count("pk"))))
    passed = lead_up(Incident.objects.get(pk=incident_id)).count()
    labels = OUTCOMES | {State.QUARANTINED: "Held in quarantine", State.ALLOWED: "Released and let through"}
    return [
        Figure("Let through", passed, arrivals_url(before_incident=incident_id)),
        *(
            Figure(label, counts[outcome], arrivals_url(incident=incident_id, outcome=outcome))
            for outcome, label in labels.items()
            if counts[outcome] or outcome == State.QUARANTINED
        ),
    ]

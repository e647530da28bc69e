from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import Self

from django.db import models
from django.db.models import Case, F, Q, When
from django.urls import reverse

from core.models import LeasedWork
from portal.models import BaseExecution
from sentinel.models import Incident
from throttling.models.gates import Gate
from throttling.models.triage import Triage
from throttling.rules.contacts import Step
from throttling.rules.lines import Line
from throttling.rules.outcomes import ASK_AGAIN, HELD, NOT_ACCEPTED, PROCEED, WAITING, Reason, State
from throttling.rules.turns import delay_minutes

# The refused, but for callers that were told to ask again and did.
_DROPPED = Q(state=State.REFUSED) & ~Q(can_wait=False, is_awaited=False, reason__in=ASK_AGAIN)


class ArrivalQuerySet(models.QuerySet["Arrival"]):
    def by_id(self, ids: Iterable[int]) -> Self:
        return self.filter(pk__any=list(ids))

    def only_in(self, states: Collection[str]) -> Self:
        # By exclusion, which no index serves. Asked for a state, PostgreSQL would read every hold of a fresh
        # blow-out for each chunk, believing them to be few.
        return self.exclude(state__in=[state for state in State if state not in states])

    def held(self) -> Self:
        """Those waiting inside their workflow with no outcome yet."""
        return self.unanswered().filter(state__in=HELD)

    def held_over(self, max_hold: timedelta) -> Self:
        """Those whose deadline allows a longer hold than that. A planned send has a deadline of its own."""
        return self.filter(deadline__gt=F("received_at") + max_hold, plan_id=0)

    def dropped(self) -> Self:
        return self.filter(_DROPPED)

    def quarantined(self) -> Self:
        return self.unanswered().filter(state=State.QUARANTINED)

    def in_doubt(self) -> Self:
        """Those whose release HubSpot refused, while it has accepted nobody else's since."""
        return self.filter(detail=NOT_ACCEPTED, failed_calls=0).only_in([*WAITING, State.RELEASING])

    def under_way(self, triage: Triage) -> Self:
        """Those that it has released or discarded, and that HubSpot has yet to hear about."""
        return self.unanswered().filter(triage=triage).exclude(state=State.QUARANTINED)

    def in_line(self, gate_id: int) -> Self:
        """One gate's queue, in order of arrival."""
        return self.unanswered().filter(gate=gate_id)._led_by("state", State.QUEUED).order_by("state", "pk")

    def newest_first(self, column: str, value: object) -> Self:
        """Those with that value in an indexed column."""
        return self._led_by(column, value).order_by(f"-{column}", "-received_at")

    def _led_by(self, column: str, value: object) -> Self:
        # As a range, and ordered by `column`, only an index on it will do. With `=`, PostgreSQL may walk
        # through millions of other rows in time order, sure that it will soon meet enough of these.
        return self.filter(**{f"{column}__gte": value, f"{column}__lte": value})

    def unanswered(self) -> Self:
        """Those that HubSpot is still waiting to hear about: the held, and outcomes on their way."""
        return self.filter(due_at__isnull=False)


class Arrival(BaseExecution, LeasedWork):
    """One contact's request to pass a gate, and its outcome.

    `due_at` is set for as long as HubSpot waits: the next moment at which the release must act.
    Only `throttling.services.transitions` changes its state.
    """

    State = State
    Reason = Reason

    # The foreign keys have no constraint in the database: its checks would slow every arrival.
    gate = models.ForeignKey(Gate, models.DO_NOTHING, db_index=False, db_constraint=False)
    action_id = models.TextField("workflow step", blank=True)
    enrollment_id = models.TextField(blank=True)
    can_wait = models.BooleanField(default=True)
    is_first = models.BooleanField(default=True)  # The first gate that its enrollment reached.
    is_repeat = models.BooleanField("repeat enrollment", default=False)

    # Its line in the queue: see `throttling.rules.lines`. The lowest rank goes first, then the lowest id.
    provider = models.TextField("mailbox provider", blank=True, default="", db_default="")
    zone = models.TextField("contact's time zone", blank=True, default="", db_default="")
    plan_id = models.BigIntegerField(default=0, db_default=0)
    rank = models.IntegerField(default=0, db_default=0)

    state = models.TextField(choices=State)
    reason = models.TextField(choices=Reason)
    # The state, or for the refused their reason: the one word that lists show and filter by.
    outcome = models.GeneratedField(
        expression=Case(When(state=State.REFUSED, then="reason"), default="state"),
        output_field=models.TextField(),
        db_persist=True,
    )
    detail = models.TextField(blank=True)  # Why suppressed, the frequency cap that was met, or NOT_ACCEPTED.
    # A clause for the lookup, where `reason` says too little: the limit that it met, or a rule it skipped.
    cause = models.TextField(blank=True, default="", db_default="")
    watched_reason = models.TextField("watch-only would have said", choices=Reason, blank=True)
    answered_at = models.DateTimeField()  # When HubSpot's call, or its latest repeat, was answered.
    deadline = models.DateTimeField("held until at most", null=True, blank=True)
    finished_at = models.DateTimeField("outcome given", null=True, blank=True)
    ask_again_at = models.DateTimeField("may go again", null=True, blank=True)
    is_awaited = models.BooleanField(default=False)  # Told to ask again, and has not yet.

    # An answer that was lost, or may have been, is given again; these are the first and the latest.
    first_sent_at = models.DateTimeField(null=True, blank=True)
    sent_at = models.DateTimeField("let through", null=True, blank=True)
    # Its one slot under the caps is dated `slot_at`, and is in the totals as of `counted_at`.
    slot_at = models.DateTimeField(null=True, blank=True)
    counted_at = models.DateTimeField(null=True, blank=True)

    incident = models.ForeignKey(
        Incident, models.DO_NOTHING, null=True, blank=True, db_index=False, db_constraint=False
    )
    # A person released this enrollment, so no incident up to this id holds it again.
    cleared_through = models.BigIntegerField(default=0)
    triage = models.ForeignKey(
        Triage, models.DO_NOTHING, null=True, blank=True, db_index=False, db_constraint=False
    )

    objects = ArrivalQuerySet.as_manager()

    class Meta(BaseExecution.Meta):
        constraints = [
            *BaseExecution.Meta.constraints,
            models.CheckConstraint(
                condition=Q(state__in=[State.ALLOWED, State.REFUSED], due_at=None, lease_token=None)
                | Q(due_at__isnull=False, deadline__isnull=False)
                & (
                    Q(state__in=HELD, lease_token=None)
                    | Q(state=State.RELEASING, lease_token__isnull=False)
                    | Q(state=State.REFUSED)  # HubSpot has yet to hear of it.
                ),
                name="arrival_state_fits",
            ),
        ]
        indexes = [
            # A person's history.
            models.Index(fields=["contact_id", "workflow_id", "id"], name="arrival_visits"),
            models.Index(fields=["email", "sent_at"], name="arrival_by_email"),
            models.Index(
                fields=["contact_id", "sent_at"], condition=Q(sent_at__isnull=False), name="arrival_sends"
            ),
            # The report counts from these three alone, without reading the table. The first has the same
            # rows as the one above, described so that a query for one person's sends cannot stray onto it.
            models.Index(
                fields=["sent_at"],
                include=["outcome"],
                condition=Q(first_sent_at__isnull=False),
                name="arrival_sent",
            ),
            models.Index(
                fields=["received_at"],
                include=["incident", "plan_id"],
                condition=Q(deadline__isnull=False),
                name="arrival_waited",
            ),
            models.Index(
                fields=["finished_at"],
                include=["outcome", "gate", "deadline"],
                condition=_DROPPED,
                name="arrival_dropped",
            ),
            # The release loop.
            models.Index(
                fields=["gate", "state", "id"], condition=Q(due_at__isnull=False), name="arrival_queue"
            ),
            models.Index(
                fields=["gate", "provider", "plan_id", "zone", "rank", "id"],
                condition=Q(state=State.QUEUED),
                name="arrival_lines",
            ),
            models.Index(fields=["state", "due_at"], condition=Q(due_at__isnull=False), name="arrival_due"),
            models.Index(
                fields=["gate", "slot_at"],
                condition=Q(slot_at__isnull=False) & (Q(counted_at=None) | Q(slot_at__gt=F("counted_at"))),
                name="arrival_loose_slots",
            ),
            models.Index(
                fields=["state", "workflow_id", "cleared_through"],
                condition=Q(state__in=[State.QUEUED, State.UNTIL_ELIGIBLE, State.WORKFLOW_OFF]),
                name="arrival_held_by_workflow",
            ),
            # Lists and their filters.
            models.Index(fields=["received_at"], name="arrival_received"),
            models.Index(fields=["outcome", "received_at"], name="arrival_by_outcome"),
            models.Index(fields=["gate", "received_at"], name="arrival_by_gate"),
            models.Index(fields=["gate", "outcome", "received_at"], name="arrival_by_gate_and_outcome"),
            models.Index(fields=["workflow_id", "received_at"], name="arrival_by_workflow"),
            models.Index(
                fields=["incident", "id"], condition=Q(incident__isnull=False), name="arrival_by_incident"
            ),
            models.Index(
                fields=["triage", "id"], condition=Q(triage__isnull=False), name="arrival_by_triage"
            ),
            models.Index(
                fields=["plan_id", "rank", "id"], condition=Q(plan_id__gt=0), name="arrival_by_plan"
            ),
            models.Index(
                fields=["plan_id", "state"],
                condition=Q(plan_id__gt=0, due_at__isnull=False),
                name="arrival_held_by_plan",
            ),
            models.Index(fields=["ask_again_at"], condition=Q(is_awaited=True), name="arrival_awaited"),
            models.Index(
                fields=["watched_reason", "received_at"],
                condition=Q(watched_reason__gt=""),
                name="arrival_watched",
            ),
            models.Index(fields=["id"], condition=Q(detail=NOT_ACCEPTED), name="arrival_not_accepted"),
        ]

    def __str__(self) -> str:
        # No address: the audit log and page titles would keep it after an erasure.
        return f"Arrival {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("admin:throttling_arrival_change", args=[self.pk])

    @property
    def line(self) -> Line:
        return Line(self.provider, self.plan_id, self.zone, self.rank < 0)

    @property
    def is_in_doubt(self) -> bool:
        return self.detail == NOT_ACCEPTED and not self.failed_calls and self.state != State.REFUSED

    @property
    def step(self) -> Step:
        return Step(self.workflow_id, self.action_id, self.gate_id)

    def outputs(self, *, now: datetime) -> dict[str, str]:
        if self.state != State.REFUSED:
            return PROCEED
        minutes = delay_minutes(self.ask_again_at, now=now)
        return {"proceed": "false", "reason": str(self.reason), "delayMinutes": str(minutes)}


class Pruning(models.Model):
    """How far arrivals have been deleted. There is one row, or none while all are kept."""

    before = models.DateTimeField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Before {self.before}"

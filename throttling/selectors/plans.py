"""Who is in a planned send: those on its list, and those who have arrived."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from django.db.models import Case, Count, Exists, Max, OuterRef, Q, QuerySet, TextField, Value, When
from django.urls import reverse

from suppression.selectors.recipients import Recipient
from throttling.models import Arrival, ListCopy, ListedContact, PlannedSend
from throttling.models.arrivals import ArrivalQuerySet
from throttling.rules.plans import LAST_CALL, TRIAL_RANK, Enrolling

Standing = ListedContact.Standing
NOT_ARRIVED = "not_arrived"


@dataclass(frozen=True)
class Tally:
    """Each count reads all of a plan's contacts, so a page makes it once, for all its parts."""

    plan: PlannedSend

    @cached_property
    def listed(self) -> Counter[str]:
        """By standing."""
        return self._standings(members(self.plan))

    @cached_property
    def absent(self) -> Counter[str]:
        """The same, of those who have not arrived."""
        return self._standings(members_in(self.plan, NOT_ARRIVED)) if self.outcomes else self.listed

    @property
    def outcomes(self) -> Counter[str]:
        return Counter({outcome: count for outcome, count, _ in self._arrived})

    @cached_property
    def enrolling(self) -> Enrolling:
        last_at = max((at for *_, at in self._arrived), default=None)
        return Enrolling(expected(self.plan), self.outcomes.total(), last_at)

    @cached_property
    def _arrived(self) -> list[tuple[str, int, datetime]]:
        return list(arrivals(self.plan).values_list("outcome").annotate(Count("pk"), Max("received_at")))

    @staticmethod
    def _standings(rows: QuerySet[Any]) -> Counter[str]:
        return Counter(dict(rows.values_list("shown").annotate(count=Count("*"))))


def copy_of(plan: PlannedSend, *, is_skip_list: bool = False) -> ListCopy | None:
    return plan.copies.filter(is_skip_list=is_skip_list).first()


def expected(plan: PlannedSend) -> int:
    """A size that was typed goes before the list's."""
    return plan.size or (copy.size if (copy := copy_of(plan)) else 0)


def members(plan: PlannedSend) -> QuerySet[ListedContact]:
    """Its list, each with `shown`: their standing, with the skip list taken into account."""
    is_skipped = Exists(_listed(plan, is_skip_list=True).filter(contact_id=OuterRef("contact_id")))
    shown = Case(
        When(is_skipped, standing=Standing.MAILABLE, then=Value(Standing.SKIPPED, TextField())),
        default="standing",
    )
    return _listed(plan, is_skip_list=False).annotate(shown=shown)


def members_in(plan: PlannedSend, group: str) -> QuerySet[Any]:
    """The group is a standing, NOT_ARRIVED, or blank for all."""
    if group == NOT_ARRIVED:
        return members(plan).exclude(Exists(arrivals(plan).filter(contact_id=OuterRef("contact_id"))))
    return members(plan).filter(Q(shown=group) if group else Q())


def to_verify(plan: PlannedSend) -> list[Recipient]:
    rows = members_in(plan, Standing.MAILABLE).values_list("contact_id", "email")
    return [Recipient(*row) for row in rows]


def members_url(plan: PlannedSend, group: str = "") -> str:
    query = {"plan": plan.pk} | ({"group": group} if group else {})
    return reverse("admin:throttling_listedcontact_changelist", query=query)


def arrivals(plan: PlannedSend) -> ArrivalQuerySet:
    return Arrival.objects.filter(plan_id=plan.pk)


def trial(plan: PlannedSend) -> ArrivalQuerySet:
    return arrivals(plan).filter(rank=TRIAL_RANK)


def unanswered(plan: PlannedSend) -> ArrivalQuerySet:
    return arrivals(plan).unanswered()


def held_already(plan: PlannedSend) -> ArrivalQuerySet:
    """Those who came for its email before it was confirmed."""
    return Arrival.objects.held().filter(
        gate=plan.gate_id, workflow_id=plan.workflow_id, is_first=True, plan_id=0
    )


def rival(plan: PlannedSend) -> PlannedSend | None:
    """The other plan that is in force for its workflow."""
    return PlannedSend.objects.in_force().filter(workflow=plan.workflow_id).exclude(pk=plan.pk).first()


def to_tend(*, now: datetime) -> QuerySet[PlannedSend]:
    """Those that await verdicts or a trial, and those that are over and still hold someone."""
    in_force = Q(confirmed_at__isnull=False, ended_at=None)
    is_open = Q(cancelled_at=None, ended_at=None, deadline__gt=now + LAST_CALL)
    is_verifying = Q(verifies=True, verified_at=None, verification_url__gt="")
    is_on_trial = in_force & Q(trial_size__gt=0, went_on_at=None)
    holds = Exists(
        Arrival.objects.held().filter(gate=OuterRef("gate"), plan_id=OuterRef("pk"), plan_id__gt=0)
    )
    return PlannedSend.objects.filter(is_open & (is_verifying | is_on_trial) | in_force & ~is_open & Q(holds))


def _listed(plan: PlannedSend, *, is_skip_list: bool) -> QuerySet[ListedContact]:
    # By its id, so that PostgreSQL can tell how many there are.
    copy = copy_of(plan, is_skip_list=is_skip_list)
    return ListedContact.objects.filter(copy=copy.pk if copy else 0)

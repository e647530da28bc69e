"""One person's dealings with the gates: for the lookup, for merges and for erasure."""

from collections.abc import Collection
from datetime import datetime

from django.db import transaction
from django.db.models import F, QuerySet, TextField, Value
from django.db.models.functions import Concat
from django.utils import timezone

from core.db.locks import Lock, lock
from core.reports import Entry
from core.text import clock
from core.work.wake import wake
from portal.contacts import Person
from sentinel.selectors.workflows import names_of
from suppression.services import merges
from throttling.models import Arrival, HubSpotSend, SendingPolicy
from throttling.rules.outcomes import OUTCOMES, State
from throttling.selectors import wording
from throttling.services import counts, transitions
from throttling.services.gates import RELEASE_TASK

MOST_ENTRIES = 100


def identify(*, person: Person) -> Person:
    known = Arrival.objects.filter(person.rows).values_list("contact_id", "email").distinct()
    return person.also(contact_ids=[pair[0] for pair in known], emails=[pair[1] for pair in known])


def verdict(*, person: Person, now: datetime) -> str:
    """The sentence for sales, about the latest email that a workflow meant for this person."""
    outside = _outside_sends(person).first()
    sent_outside = (
        f"HubSpot confirmed an email outside any gate {clock.briefly(outside.at, now=now)}."
        if outside
        else ""
    )
    arrivals = _latest(person)
    if not arrivals:
        return f"Never reached a gate: no workflow asked Spillway about this person. {sent_outside}".strip()
    latest = arrivals[0]
    sentence = wording.sentence(latest, confirmed_at=_confirmations([latest]).get(latest.pk), now=now)
    if waiting := [arrival for arrival in arrivals[1:] if arrival.due_at and arrival.state != State.REFUSED]:
        sentence += (
            f" An earlier email is still held, since {clock.briefly(waiting[-1].received_at, now=now)}."
        )
    return f"{sentence} {sent_outside}" if outside and outside.at > latest.received_at else sentence


def timeline(*, person: Person) -> list[Entry]:
    arrivals, now, cap = _latest(person), timezone.now(), SendingPolicy.load().frequency_cap
    confirmations = _confirmations(arrivals)
    workflows = names_of(arrival.workflow_id for arrival in arrivals)
    entries = [
        Entry(send.at, "HubSpot sent an email outside any gate", level="success")
        for send in _outside_sends(person)[:MOST_ENTRIES]
    ]
    for arrival in arrivals:
        url, where = arrival.get_absolute_url(), f"Gate {arrival.gate}"
        where += f", workflow “{workflows[arrival.workflow_id]}”" if arrival.workflow_id else ""
        if arrival.deadline:
            title = "Held" if arrival.finished_at else OUTCOMES[arrival.outcome]
            entries.append(Entry(arrival.received_at, title, where, url, "warning"))
        if arrival.state == State.ALLOWED and arrival.sent_at:
            entries.append(Entry(arrival.sent_at, "Allowed", where, url, "success"))
        elif arrival.state == State.REFUSED:
            why = wording.why_refused(arrival, frequency_cap=cap, now=now)
            entries.append(Entry(arrival.finished_at or now, f"Not sent: {why}", where, url, "danger"))
        if confirmed_at := confirmations.get(arrival.pk):
            entries.append(Entry(confirmed_at, "HubSpot confirmed sent", where, url, "success"))
    return sorted(entries, key=lambda entry: entry.at, reverse=True)[:MOST_ENTRIES]


@transaction.atomic
def merge(*, old_ids: Collection[str], new_id: str, now: datetime) -> None:
    """The merged contact keeps the sends and holds of every record that went into it."""
    seen = Arrival.objects.filter(contact_id__in=[*old_ids, new_id]).values_list("email", flat=True)
    merges.link(contact_id=new_id, addresses=seen.distinct())  # Before the locks that hold up every gate.
    counts.lock_identities()
    counts.lock_sending()
    Arrival.objects.filter(contact_id__in=old_ids).update(contact_id=new_id)


@transaction.atomic
def erase(*, person: Person, now: datetime) -> None:
    """Rows stay, nameless: caps still count them, and HubSpot is still owed an answer to a hold."""
    lock(Lock.HUBSPOT_SENDS)
    counts.lock_identities()
    counts.lock_sending()
    theirs = Arrival.objects.filter(person.rows)
    if transitions.refuse_erased(theirs, now=now):
        wake(RELEASE_TASK)
    # An id that custom code chose may be built from the contact's. HubSpot's own are opaque.
    theirs.filter(can_wait=False).update(callback_id=Concat(Value("erased-"), "pk", output_field=TextField()))
    theirs.update(contact_id="", email="", is_awaited=False)
    HubSpotSend.objects.filter(email__in=person.emails).delete()


def _latest(person: Person) -> list[Arrival]:
    # Sorting by an expression keeps PostgreSQL on the person's indexes.
    newest_first = Arrival.objects.filter(person.rows).order_by((F("pk") + 0).desc())
    return list(newest_first.select_related("gate")[:MOST_ENTRIES])


def _confirmations(arrivals: list[Arrival]) -> dict[int | None, datetime]:
    return dict(HubSpotSend.objects.filter(arrival__in=arrivals).values_list("arrival", "at"))


def _outside_sends(person: Person) -> QuerySet[HubSpotSend]:
    return HubSpotSend.objects.filter(email__in=person.emails, arrival=None).order_by("-at")

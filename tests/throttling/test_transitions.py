from uuid import uuid4

import pytest
from django.db import IntegrityError
from django.utils import timezone

from tests.throttling.factories import HeldArrivalFactory
from throttling.models import Arrival
from throttling.rules.outcomes import State
from throttling.services import transitions


@pytest.mark.parametrize(
    "fields",
    [
        {"state": State.QUEUED, "due_at": None},
        {"state": State.QUARANTINED, "lease_token": uuid4()},
        {"state": State.RELEASING},
        {"state": State.ALLOWED},
        {"state": State.REFUSED, "due_at": None, "lease_token": uuid4()},
        {"state": State.WORKFLOW_OFF, "deadline": None, "due_at": timezone.now()},
        {"state": "lost"},
    ],
    ids=lambda fields: str(fields["state"]),
)
def test_database_refuses_a_state_that_does_not_fit_its_times_and_lease(db, fields):
    with pytest.raises(IntegrityError, match="arrival_state_fits"):
        HeldArrivalFactory(**fields)


def test_quarantined_contact_cannot_be_let_through_by_another_way(db):
    arrival, now = HeldArrivalFactory(state=State.QUARANTINED), timezone.now()

    with pytest.raises(transitions.WrongState):
        transitions.start_release(arrival, token=uuid4(), until=now, now=now)
    with pytest.raises(transitions.WrongState):
        transitions.allow(arrival, slot_at=now, now=now)
    assert transitions.requeue(Arrival.objects.all()) == 0
    assert transitions.finish_releases(Arrival.objects.all(), now=now) == 0

from datetime import timedelta

import pytest
from django.utils import timezone

from console.models import WebhookEvent
from core.work import leases
from tests.console.factories import WebhookEventFactory

pytestmark = pytest.mark.django_db
MINUTE = timedelta(minutes=1)


def test_no_more_holders_than_slots():
    held = [leases.take("calls", lasts=MINUTE, slots=3) for _ in range(4)]
    assert [bool(lease) for lease in held] == [True, True, True, False]

    held[0].release()

    assert leases.take("calls", lasts=MINUTE, slots=3)


def test_stalled_holder_learns_that_it_lost_and_cannot_free_the_new_holders_lease(time_machine):
    stalled = leases.take("run", lasts=MINUTE)
    time_machine.move_to(timezone.now() + 2 * MINUTE)
    assert leases.take("run", lasts=MINUTE)

    with pytest.raises(leases.LeaseLost):
        stalled.renew()
    stalled.release()

    assert not leases.take("run", lasts=MINUTE)


def test_worker_that_lost_its_row_cannot_finish_it():
    now = timezone.now()
    WebhookEventFactory(due_at=now)

    def claim(at):
        return leases.claim(WebhookEvent.objects.all(), now=at, lasts=MINUTE, limit=5)

    stalled, meanwhile, retaken = claim(now), claim(now), claim(now + MINUTE)

    assert meanwhile == []
    assert not leases.still_held(WebhookEvent, stalled).exists()
    assert leases.still_held(WebhookEvent, retaken).count() == 1

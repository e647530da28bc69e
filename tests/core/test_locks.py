from contextlib import suppress

import pytest
from django.db import transaction

from core.db.locks import Lock, WrongLockOrder, lock

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.mark.parametrize(
    ("first", "second"), [((Lock.SENDING,), (Lock.ADDRESSES,)), ((Lock.SOURCE, 2), (Lock.SOURCE, 1))]
)
def test_a_lock_that_is_asked_for_too_late_raises(first, second):
    with transaction.atomic(), pytest.raises(WrongLockOrder):
        lock(*first)
        lock(*second)


def test_a_lock_in_hand_may_be_asked_for_again_and_one_given_up_no_longer_counts():
    with transaction.atomic():
        lock(Lock.SENDING)
    with transaction.atomic():
        lock(Lock.PEOPLE)
        with suppress(KeyError), transaction.atomic():
            lock(Lock.SENDING)
            raise KeyError
        lock(Lock.ADDRESSES)
        lock(Lock.PEOPLE)
        with pytest.raises(WrongLockOrder, match="before ADDRESSES"):
            lock(Lock.SOURCE, 1)

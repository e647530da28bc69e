from itertools import permutations

import pytest
from django.utils import timezone

from portal import contacts
from portal.contacts import Person

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    "merges", list(permutations([(["1", "2"], "3"), (["3", "4"], "5"), (["1", "2"], "3")]))
)
def test_merges_lead_to_the_survivor_in_any_order(merges):
    for old_ids, new_id in merges:
        contacts.merge(old_ids=old_ids, new_id=new_id)

    assert contacts.current_ids(list("12345")) == dict.fromkeys("1234", "5")
    assert contacts.identify(person=Person(frozenset("2"))).contact_ids == set("12345")


def test_erased_person_is_still_recognized_after_the_key_is_replaced(settings):
    contacts.erase(person=Person(frozenset(["7"]), frozenset(["ada@example.com"])), now=timezone.now())

    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "new", [settings.SECRET_KEY]

    assert contacts.erased(["7", "8", "ada@example.com", ""]) == {"7", "ada@example.com"}

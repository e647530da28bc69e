from core.models import Alert
from tests.console.factories import AlertFactory


def test_ids_are_sent_as_the_columns_own_type_so_that_postgresql_can_hash_them(db):
    first, _ = AlertFactory.create_batch(2)
    either = Alert.objects.filter(pk__any=[first.pk, 70_000]) | Alert.objects.filter(pk__any=[])

    assert list(either) == [first]
    assert "70000}'::bigint[]" in either.explain()

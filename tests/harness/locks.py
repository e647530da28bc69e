import pytest
from django.db import transaction

from core.db.locks import HeldLock


@pytest.fixture(autouse=True, scope="session")
def lock_order_ends_with_the_products_transaction():
    """The `db` fixture wraps a whole test in one transaction, where the product would have had many."""
    leave = transaction.Atomic.__exit__

    def leave_and_forget(atomic, *error):
        leave(atomic, *error)
        connection = transaction.get_connection(atomic.using)
        if all(block._from_testcase for block in connection.atomic_blocks):
            connection.run_on_commit[:] = [
                each for each in connection.run_on_commit if not isinstance(each[1], HeldLock)
            ]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transaction.Atomic, "__exit__", leave_and_forget)
        yield

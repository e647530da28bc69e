import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError

from core.db.group_commit import GroupCommit
from tests.harness import wait_until


def submit_while_busy(decide, items):
    """Submits `items` while an earlier request is being decided. Returns their futures and the batches."""
    batches, go_on = [], threading.Event()

    def slowly(batch):
        batches.append(list(batch))
        go_on.wait()
        return decide(batch)

    commit = GroupCommit(slowly)
    with ThreadPoolExecutor(len(items) + 1) as pool:
        pool.submit(commit.submit, 1)
        wait_until(lambda: batches)
        futures = [pool.submit(commit.submit, item) for item in items]
        wait_until(lambda: len(commit._line) == len(items) + 1)
        go_on.set()
    return futures, batches[1:]


def test_waiting_requests_share_one_call_and_get_their_own_results():
    futures, batches = submit_while_busy(lambda batch: [item * 2 for item in batch], range(20))

    assert [future.result() for future in futures] == list(range(0, 40, 2))
    assert len(batches) == 1


def test_a_poisonous_item_fails_alone():
    futures, _ = submit_while_busy(lambda batch: [10 // item for item in batch], [5, 0, 2])

    assert (futures[0].result(), futures[2].result()) == (2, 5)
    with pytest.raises(ZeroDivisionError):
        futures[1].result()


def test_an_outage_fails_the_batch_without_trying_each_item():
    def outage(batch):
        raise OperationalError

    futures, batches = submit_while_busy(outage, [1, 2, 3])

    assert [type(future.exception()) for future in futures] == [OperationalError] * 3
    assert len(batches) == 1

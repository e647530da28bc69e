from hypothesis import given
from hypothesis import strategies as st

from core.work.batches import Halving


@given(st.lists(st.booleans(), max_size=60), st.integers(1, 20))
def test_halving_finds_each_bad_item_and_keeps_the_order(is_bad, size):
    done = []
    for batch in (waiting := Halving(range(len(is_bad)), size=size)):
        if not any(is_bad[item] for item in batch):
            done += [(item, False) for item in batch]
        elif not waiting.halve(batch):
            done.append((batch[0], True))

    assert done == list(enumerate(is_bad))

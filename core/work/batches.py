from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")


def batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


class Halving(Generic[Item]):
    """Batches in order. One that fails as a whole is tried again in halves, until the bad item is alone."""

    def __init__(self, items: Sequence[Item], *, size: int | None = None) -> None:
        self._waiting = batches(items, size or len(items) or 1)[::-1]

    def __iter__(self) -> Iterator[Sequence[Item]]:
        while self._waiting:
            yield self._waiting.pop()

    def halve(self, batch: Sequence[Item]) -> bool:
        """Put its halves next in line. Returns False for a single item, which is then the bad one."""
        if len(batch) < 2:
            return False
        self._waiting += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
        return True

    def again(self, batch: Sequence[Item]) -> None:
        self._waiting.append(batch)

    @property
    def untried(self) -> list[Item]:
        return [item for batch in reversed(self._waiting) for item in batch]

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from django.db import connections

Item = TypeVar("Item")
Result = TypeVar("Result")

RENEW_SECONDS = 1


class CallPool(ThreadPoolExecutor):
    """Threads for outside calls. One that touched the database, say to alert, gives its connection back."""

    def submit(self, call: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        def run() -> Result:
            try:
                return call(*args, **kwargs)
            finally:
                connections.close_all()

        return super().submit(run)


def call_each(
    call: Callable[[Item], Result], items: Sequence[Item], *, renew: Callable[[], None]
) -> list[Result]:
    """Make the calls at once, and renew a lease before and meanwhile, so that it need not outlast them."""
    renew()
    with CallPool(len(items) or 1) as pool:
        calls = [pool.submit(call, item) for item in items]
        while wait(calls, RENEW_SECONDS).not_done:
            renew()
    return [each.result() for each in calls]

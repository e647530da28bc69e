from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from django.db import connections

Result = TypeVar("Result")


class CallPool(ThreadPoolExecutor):
    """Threads for outside calls. One that touched the database, say to alert, gives its connection back."""

    def submit(self, call: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        def run() -> Result:
            try:
                return call(*args, **kwargs)
            finally:
                connections.close_all()

        return super().submit(run)

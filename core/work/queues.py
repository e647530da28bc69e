from enum import StrEnum


class Queue(StrEnum):
    """Each has a worker of its own, so that no backlog delays the sentinel, alerts or completions."""

    URGENT = "urgent"
    BULK = "bulk"

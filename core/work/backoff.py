import random
from datetime import timedelta


def backoff(failures: int, *, first: float = 2, longest: float = 300) -> timedelta:
    """The wait after that many failures in a row. It doubles, with jitter so that retries spread out."""
    ceiling = min(longest, first * 2 ** min(max(failures - 1, 0), 30))
    return timedelta(seconds=random.uniform(ceiling / 2, ceiling))

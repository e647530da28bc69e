from django.db import connection

# Past this something is stuck, and an error (a 503 for HubSpot to retry) beats a pile of waiting threads.
LOCK_TIMEOUT = "10s"


def lock(*names: str) -> None:
    """Hold the named locks, taken in the order given, until the transaction ends."""
    if not connection.in_atomic_block:
        raise RuntimeError("A lock lasts for a transaction; there is none.")
    with connection.cursor() as cursor:
        cursor.execute(
            f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}';"
            " SELECT pg_advisory_xact_lock(hashtextextended(name, 0)) FROM unnest(%s::text[]) AS name",
            [list(names)],
        )

from django.db import connection

# Past this something is stuck, and an error (a 503 for HubSpot to retry) beats a pile of waiting threads.
LOCK_TIMEOUT = "10s"


def lock(*names: str, shared: bool = False) -> None:
    """Hold the named locks, taken in the order given, until the transaction ends."""
    if not connection.in_atomic_block:
        raise RuntimeError("A lock lasts for a transaction; there is none.")
    take = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
    with connection.cursor() as cursor:
        cursor.execute(
            f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}';"
            f" SELECT {take}(hashtextextended(name, 0)) FROM unnest(%s::text[]) AS name",
            [list(names)],
        )

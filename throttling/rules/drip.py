DEFAULT_BUCKETS = 12
DEFAULT_SPACING_MINUTES = 5


def drip_delay(*, contact_id: int, buckets: int, spacing_minutes: int) -> int:
    """Minutes to wait. The same contact always gets the same answer, so nothing is stored."""
    return contact_id % buckets * spacing_minutes

"""From a file to the parts that its import will write, and the figures of its preview."""

from collections.abc import Callable
from datetime import datetime
from typing import IO, Any

from django.db import connection, transaction

from portal import contacts
from portal.models import ErasedPerson
from suppression.models.files import SuppressionImport
from suppression.rules.files.layout import Options
from suppression.rules.files.reading import ListReader

PART_SIZE = 20_000

# PostgreSQL sorts and drops the repeats, on disk if need be, so that our memory stays flat. Sorted parts
# touch few pages of the index when they are written. Domains lead, so that the preview shows them.
_STAGE = """
    INSERT INTO suppression_stagedaddresses (list_import_id, reason, addresses)
    SELECT %(import)s, reason, array_agg(address ORDER BY place)
    FROM (
        SELECT *, row_number() OVER (
            PARTITION BY reason ORDER BY NOT starts_with(address, '@'), address
        ) AS place
        FROM (SELECT DISTINCT reason, address FROM listed) AS distinct_rows
    ) AS numbered
    GROUP BY reason, (place - 1) / %(size)s ORDER BY reason, (place - 1) / %(size)s
"""
_COUNT = """
    SELECT reason, count(*), count(*) FILTER (WHERE starts_with(listed, '@')), count(*) FILTER (
        WHERE EXISTS (
            SELECT FROM suppression_suppressionentry
            WHERE address = listed AND lifted_at IS NULL AND (expires_at IS NULL OR expires_at > %(now)s)
            OFFSET 0  -- Keeps the planner on the index: it expects ten addresses in a part.
        )
    )
    FROM suppression_stagedaddresses, unnest(addresses) AS listed
    WHERE list_import_id = %(import)s GROUP BY reason
"""


def erasure_check() -> Callable[[str], bool]:
    """Tells whether an address was erased, with no query: `contacts.erased` would send a million hashes."""
    erased = set(ErasedPerson.objects.values_list("digest", flat=True))
    return lambda address: bool(erased) and not erased.isdisjoint(contacts.digests(address))


@transaction.atomic
def stage(*, list_import: SuppressionImport, file: IO[bytes], now: datetime) -> dict[str, Any]:
    """Returns the import's fields that describe the file. Raises UnreadableFile."""
    reader, is_erased = ListReader(file, Options(**list_import.options)), erasure_check()
    arguments: dict[str, Any] = {"import": list_import.pk, "size": PART_SIZE, "now": now}
    with connection.cursor() as cursor:
        cursor.execute('CREATE TEMPORARY TABLE listed (address text COLLATE "C", reason text COLLATE "C")')
        with cursor.copy("COPY listed FROM STDIN") as copy:
            for address, reason in reader:
                if not is_erased(address):
                    copy.write_row((address, reason))
        cursor.execute(_STAGE, arguments)
        cursor.execute("DROP TABLE listed")
        cursor.execute(_COUNT, arguments)
        counts = cursor.fetchall()
    return {
        "explanation": reader.explanation,
        "rows": reader.rows,
        "unflagged_rows": reader.unflagged_rows,
        "bad_rows": reader.bad_rows,
        "problems": reader.problems,
        "found": {reason: total for reason, total, _, _ in counts},
        "domains": sum(domains for _, _, domains, _ in counts),
        "already_suppressed": sum(suppressed for _, _, _, suppressed in counts),
    }

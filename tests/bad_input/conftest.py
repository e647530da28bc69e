import pytest
from django.db import connection

# A refused call may raise an alert, and any call is a sign of life.
NOTES = {"core_alert", "core_heartbeat"}


@pytest.fixture
def stored(db):
    """`stored()` is a fingerprint of each table, to show that nothing has changed."""
    tables = sorted(set(connection.introspection.table_names()) - NOTES)
    query = " UNION ALL ".join(f"SELECT '{table}', sum(hashtext(t::text)) FROM {table} t" for table in tables)

    def fingerprints():
        with connection.cursor() as cursor:
            cursor.execute(query)
            return dict(cursor.fetchall())

    return fingerprints

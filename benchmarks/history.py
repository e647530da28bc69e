"""Fills the database by SQL with what months of use would leave."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection, models

from enrichment.models import Job, Vendor
from suppression.models import SuppressionEntry
from throttling.models import Arrival, Gate

DOMAIN = "larkfield-freight.com"
GATES = [{"key": "nurture"}, *({"key": f"campaign-{n}"} for n in range(1, 20))]
VENDOR = {
    "key": "acme",
    "preset": "async-queue",
    "base_url": "http://127.0.0.1:9/",
    "secret_env": "ACME_API_KEY",
}
VISITS_PER_PERSON = 5
FIRST_CONTACT_ID = 120_000_000_001  # The sandbox's, so that its contacts have a past.


def address(number: object) -> str:
    return f"contact{number}@{DOMAIN}"


def add_suppressions(count: int) -> None:
    """They cover every hundredth of the sandbox's contacts."""
    _fill(
        SuppressionEntry,
        count,
        address=_sql_address("n * 100"),
        reason="'unsubscribed'",
        origin="'operator'",
        started_at="now()",
    )


def add_arrivals(count: int, *, days: int, until_days_ago: int = 0) -> None:
    """Finished ones, in runs of 500 from a hundred workflows, with each gate's counters to match."""
    at = f"now() - interval '{until_days_ago} days 2 hours' - interval '{days} days' * (1 - n / {count}.0)"
    gates = list(Gate.objects.values_list("pk", flat=True))
    is_sent = "n % 7 > 0"
    sent_at = f"CASE WHEN {is_sent} THEN {at} END"
    refusal = "(ARRAY['suppressed', 'frequency_capped', 'repeat_enrollment', 'discarded'])[1 + n / 7 % 4]"
    _fill(
        Arrival,
        count,
        **_person(f"n % {max(1, count // VISITS_PER_PERSON)}"),
        **dict.fromkeys(["received_at", "answered_at", "finished_at"], at),
        **dict.fromkeys(["first_sent_at", "sent_at", "slot_at", "counted_at"], sent_at),
        callback_id="'ap-4410022-' || 1600000000000 + n || '-1-0'",
        enrollment_id="1600000000000 + n",
        workflow_id="1640000000 + n / 500 % 100",
        action_id="'1'",
        gate_id=f"(ARRAY{gates})[1 + n / 500 % {len(gates)}]",
        state=f"CASE WHEN {is_sent} THEN 'allowed' ELSE 'refused' END",
        reason=f"CASE WHEN {is_sent} THEN 'ok' ELSE {refusal} END",
    )
    _execute("""
        INSERT INTO throttling_sendcounter (gate_id, minute, arrived, sent, held, refused)
        SELECT gate_id, date_trunc('minute', received_at),
            count(*), count(sent_at), 0, count(*) - count(sent_at)
        FROM throttling_arrival GROUP BY 1, 2 ORDER BY 2;
        INSERT INTO throttling_pasttotal (gate_id, at, total)
        SELECT gate_id, minute, sum(sent) OVER (PARTITION BY gate_id ORDER BY minute)
        FROM throttling_sendcounter;
        INSERT INTO throttling_gatetotal (gate_id, total, counted_at)
        SELECT gate_id, max(total), max(at) FROM throttling_pasttotal GROUP BY 1;
        ANALYZE throttling_sendcounter, throttling_pasttotal
    """)


def add_quarantined(count: int) -> None:
    """One workflow's arrivals of the last quarter of an hour, from a thousand email domains."""
    at = f"now() - interval '15 minutes' * (1 - n / {count}.0)"
    _fill(
        Arrival,
        count,
        **dict.fromkeys(["received_at", "answered_at"], at),
        **dict.fromkeys(["deadline", "due_at"], f"{at} + interval '27 days'"),
        contact_id=f"{FIRST_CONTACT_ID} + n",
        email="'held' || n || '@customer' || n % 1000 || '.com'",
        callback_id="'held-' || n",
        workflow_id="'1650000001'",
        is_repeat="n % 3 = 0",
        gate_id=str(Gate.objects.earliest("pk").pk),
        state="'quarantined'",
        reason="'paused'",
    )


def add_jobs(count: int, *, days: int) -> None:
    at = f"now() - interval '{days} days' * (1 - n / {count}.0)"
    step = f"jsonb_build_object('at', {at}, 'title', 'Sent to the vendor', 'detail', '', 'level', 'info')"
    _fill(
        Job,
        count,
        **_person("n"),
        **dict.fromkeys(["created_at", "submitted_at", "answered_at", "finished_at"], at),
        **dict.fromkeys(["reference", "callback_secret"], "gen_random_uuid()"),
        vendor_id=str(Vendor.objects.get().pk),
        origin="'workflow'",
        state="CASE WHEN n % 50 = 0 THEN 'failed' WHEN n % 5 = 0 THEN 'no_match' ELSE 'complete' END",
        problem="CASE WHEN n % 50 = 0 THEN 'vendor_error' ELSE '' END",
        history=f"jsonb_build_array({step}, {step}, {step})",
        answer="""'{"title": "Head of Ops", "company": {"name": "Larkfield"}}'::jsonb""",
    )


def _person(number: str) -> dict[str, str]:
    return {"contact_id": f"{FIRST_CONTACT_ID} + {number}", "email": _sql_address(number)}


def _sql_address(number: str) -> str:
    return "'" + address(f"' || {number} || '") + "'"


def _fill(model: type[models.Model], count: int, **columns: str) -> None:
    """`columns` are SQL over `n`, which counts from 0. The others get the model's defaults."""
    rest = [
        each for each in model._meta.concrete_fields if each.column not in columns and not each.db_returning
    ]
    names = [*columns, *(str(field.column) for field in rest)]
    values = [*(sql.replace("%", "%%") for sql in columns.values()), *("%s" for _ in rest)]
    table = model._meta.db_table
    with _without_indexes(model):
        _execute(
            f"INSERT INTO {table} ({', '.join(names)}) SELECT {', '.join(values)}"
            f" FROM generate_series(0, {count - 1}::bigint) AS n",
            [field.get_db_prep_save(field.get_default(), connection) for field in rest],
        )
    _execute(f"VACUUM ANALYZE {table}")
    _execute("CHECKPOINT")  # Or writing these rows out would slow whatever is measured next.


@contextmanager
def _without_indexes(model: type[models.Model]) -> Iterator[None]:
    """Building an index afterwards is several times quicker than filling it."""
    with connection.schema_editor() as editor:
        editor.execute("SET LOCAL maintenance_work_mem = '512MB'")
        for index in model._meta.indexes:
            editor.remove_index(model, index)
        yield
        editor.execute("SET CONSTRAINTS ALL IMMEDIATE")
        for index in model._meta.indexes:
            editor.add_index(model, index)


def _execute(sql: str, parameters: list[Any] | None = None) -> None:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)

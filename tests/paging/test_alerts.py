"""Each alert ends with its trouble, and comes back with it."""

from contextlib import nullcontext
from datetime import timedelta

from django.utils import timezone

from core.models import Alert
from paging import alerts
from paging.models import Source
from paging.services import runs
from tests.paging.conftest import pull, refusing_rows, start


def test_a_failure_after_a_recovery_alerts_again(sandbox, source):
    sandbox.events.fill(1)
    for key, open_alerts in (("wrong", 1), (sandbox.events.api_key, 0), ("wrong", 1)):
        Source.objects.update(secret=key)
        pull(source)
        assert alerts.failed.open_alerts().count() == open_alerts


def test_rejected_rows_alert_again_after_they_were_mended(sandbox, source):
    rows = sandbox.events.fill(1)
    for number, is_refused in enumerate([True, False, True]):
        rows.edit(0, first_name=str(number))
        with refusing_rows(sandbox) if is_refused else nullcontext():
            pull(source)
        assert alerts.rejected.open_alerts().count() == is_refused


def test_a_refusal_alerts_once_a_day_until_a_run_starts(source, time_machine):
    for hours in (0, 1, 25):
        time_machine.move_to(timezone.now() + timedelta(hours=hours))
        runs.alert_refusal(source_key=source.key, refusal=runs.CannotStart("No."))
    assert (Alert.objects.count(), alerts.refused.open_alerts().count()) == (2, 1)

    start(source)

    assert not alerts.refused.open_alerts()

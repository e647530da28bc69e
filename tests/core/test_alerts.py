from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from core.alerts.delivery import deliver_due
from core.alerts.kinds import clear_alert, raise_alert
from core.models import Alert
from sandbox import faults


def deliver_after(**delay):
    with time_machine.travel(timezone.now() + timedelta(**delay)):
        deliver_due()


def test_a_cause_alerts_once_until_it_is_cleared(sandbox):
    raised = [raise_alert(cause="vendor:acme", title="Out of credits") for _ in range(2)]
    clear_alert(cause="vendor:acme")
    raised.append(raise_alert(cause="vendor:acme", title="Out of credits again"))

    deliver_due()
    deliver_due()

    assert raised == [True, False, True]
    assert sandbox.slack.texts == ["*Out of credits*", "*Out of credits again*"]


def test_names_stay_text_and_secrets_stay_out(sandbox, settings):
    detail = f"<https://example.com|click> {settings.HUBSPOT_TOKEN}"
    raise_alert(cause="a", title="<!channel> & co", detail=detail, link="/admin/?a=1&b=2")

    deliver_due()

    assert sandbox.slack.texts == [
        "*&lt;!channel&gt; &amp; co*\n&lt;https://example.com|click&gt; [secret]\n"
        f"<{settings.PUBLIC_URL}/admin/?a=1&amp;b=2|Open>"
    ]


@pytest.mark.parametrize(
    "fault", [faults.server_error(), faults.html(200), faults.html(403), faults.time_out()]
)
def test_slack_is_tried_again_while_email_goes_out_once(sandbox, settings, mailoutbox, fault):
    settings.ALERT_EMAILS = ["ops@example.com"]
    sandbox.slack.fail(fault)
    raise_alert(cause="a", title="Held\nat once")

    deliver_due()
    assert sandbox.slack.texts == []
    deliver_after(minutes=2)

    assert sandbox.slack.texts == ["*Held at once*"]
    assert [mail.subject for mail in mailoutbox] == ["[Spillway] Held at once"]


def test_slack_is_left_alone_for_as_long_as_it_asks(sandbox):
    sandbox.slack.fail(faults.rate_limited("600"))
    raise_alert(cause="a", title="Held")

    deliver_due()
    deliver_after(minutes=9)
    assert len(sandbox.slack.requests) == 1
    deliver_after(minutes=11)

    assert sandbox.slack.texts == ["*Held*"]


def test_an_archived_channel_is_reported_and_not_tried_again(sandbox):
    sandbox.slack.is_archived = True
    raise_alert(cause="a", title="Held")

    deliver_due()
    deliver_after(hours=1)

    assert len(sandbox.slack.requests) == 1
    assert "channel_is_archived" in Alert.objects.get().error


def test_any_plain_2xx_counts_as_delivered(sandbox):
    sandbox.slack.fail(faults.answer(200, {"ok": True}))
    raise_alert(cause="a", title="Held")

    deliver_due()
    deliver_after(minutes=2)

    assert len(sandbox.slack.requests) == 1


def test_an_idle_sweep_costs_one_query(db, django_assert_num_queries):
    with django_assert_num_queries(1):
        deliver_due()

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from core.alerts.kinds import Condition, Event, Message
from core.models import Alert
from core.tasks import deliver_alerts
from sandbox import faults

TROUBLE = Condition("test.trouble")
found = {}
WATCHED = Condition("test.watched", find=lambda now: found)
HAPPENED = Event("test.happened")


def report(title, **more):
    TROUBLE.report(Message(title, **more))


def deliver_after(**delay):
    with time_machine.travel(timezone.now() + timedelta(**delay)):
        deliver_alerts()


def test_a_subject_alerts_once_until_it_is_cleared(sandbox):
    for title in ("Out of credits", "Still out"):
        TROUBLE.report(Message(title), subject="acme")
    TROUBLE.report(Message("Another vendor"), subject="other")
    TROUBLE.clear(subject="acme")
    TROUBLE.report(Message("Out again"), subject="acme")

    deliver_alerts()
    deliver_alerts()

    assert sandbox.slack.texts == ["*Out of credits*", "*Another vendor*", "*Out again*"]


def test_a_condition_follows_the_trouble_and_comes_back_after_a_dismissal(sandbox, work, client_as):
    administrator = client_as("Administrator")

    def open_after(troubles):
        found.clear()
        found.update({subject: Message(title) for subject, title in troubles.items()})
        work("core.check_alerts", "core.deliver_alerts")
        return [alert.title for alert in WATCHED.open_alerts()]

    assert open_after({1: "5 wait"}) == ["5 wait"]
    assert open_after({1: "9 wait"}) == ["9 wait"]
    administrator.post(f"/admin/core/alert/{WATCHED.open_alerts().get().pk}/dismiss_one/", {"confirmed": "1"})
    assert not WATCHED.open_alerts()
    assert open_after({1: "9 wait"}) == ["9 wait"]
    assert open_after({}) == []
    assert sandbox.slack.texts == ["*5 wait*", "*9 wait*"]


def test_a_message_may_have_a_level_of_its_own(db):
    report("Worse than usual", level="danger")

    assert Alert.objects.get().level == "danger"


def test_an_event_is_quiet_for_a_while_then_alerts_again_and_ends_by_itself(sandbox, work, time_machine):
    start = timezone.now()
    for minutes in (0, 30, 20 * 24 * 60):
        time_machine.move_to(start + timedelta(minutes=minutes))
        HAPPENED.report(Message(f"After {minutes}"))
        work("core.deliver_alerts")
    time_machine.move_to(start + timedelta(days=30))
    work("core.check_alerts")

    assert sandbox.slack.texts == ["*After 0*", "*After 28800*"]
    assert not HAPPENED.open_alerts()


def test_names_stay_text_and_secrets_stay_out(sandbox, settings):
    detail = f"<https://example.com|click> {settings.HUBSPOT_TOKEN}"
    report("<!channel> & co", detail=detail, link="/admin/?a=1&b=2")

    deliver_alerts()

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
    report("Held\nat once")

    deliver_alerts()
    assert sandbox.slack.texts == []
    deliver_after(minutes=2)

    assert sandbox.slack.texts == ["*Held at once*"]
    assert [mail.subject for mail in mailoutbox] == ["[Spillway] Held at once"]


def test_slack_is_left_alone_for_as_long_as_it_asks(sandbox):
    sandbox.slack.fail(faults.rate_limited("600"))
    report("Held")

    deliver_alerts()
    deliver_after(minutes=9)
    assert len(sandbox.slack.requests) == 1
    deliver_after(minutes=11)

    assert sandbox.slack.texts == ["*Held*"]


def test_an_archived_channel_is_reported_and_not_tried_again(sandbox):
    sandbox.slack.is_archived = True
    report("Held")

    deliver_alerts()
    deliver_after(hours=1)

    assert len(sandbox.slack.requests) == 1
    assert "channel_is_archived" in Alert.objects.get().error


def test_any_plain_2xx_counts_as_delivered(sandbox):
    sandbox.slack.fail(faults.answer(200, {"ok": True}))
    report("Held")

    deliver_alerts()
    deliver_after(minutes=2)

    assert len(sandbox.slack.requests) == 1


def test_an_idle_sweep_costs_one_query(db, django_assert_num_queries):
    with django_assert_num_queries(1):
        deliver_alerts()

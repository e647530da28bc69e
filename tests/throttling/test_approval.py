"""Whatever sends or refuses many held contacts at once shows their number first. A pause stops them all."""

from contextlib import suppress

import pytest
from django.core.management import CommandError
from django.utils import timezone

from console import configuration
from core.models import Alert
from portal import completions
from portal.client import HubSpot, Lane
from tests.harness.pages import OpenForm
from throttling import overview
from throttling.models import Gate, SendingPolicy
from throttling.selectors.charts import traffic_chart
from throttling.services import gates, release

GATES = "/admin/throttling/gate/"
RULES = "/admin/throttling/sendingpolicy/1/change/"


@pytest.fixture
def open_page(client_as):
    operator = client_as("Operator")
    return lambda path=None: OpenForm.at(operator, path or Gate.objects.get().get_absolute_url())


@pytest.mark.parametrize(
    ("account", "gate", "path", "change", "count"),
    [
        ("", 'caps = ["1/1h"]', None, {"caps": "13/1h"}, 12),
        ("", 'caps = ["1/1h"]', None, {"caps": "", "watch_only": "on"}, 14),
        ("", 'send_hours = "12:00-17:00"', None, {"send_hours": "8am-5pm"}, 15),
        ('caps = ["2/1h"]', "", RULES, {"caps": ""}, 13),
    ],
)
def test_form_shows_how_many_would_go_before_it_saves(scene, open_page, account, gate, path, change, count):
    scene.configure(f"[account]\n{account}")
    scene.enroll(scene.gate(settings=gate), 15)
    before = len(scene.sent)

    asked = open_page(path).submit(**change)
    scene.wait(seconds=4)
    assert f"About {count} held contacts would go at once. Nothing was saved" in asked.text
    assert len(scene.sent) == before

    asked.submit()
    scene.wait(seconds=1)
    assert len(scene.sent) - before == count


def test_cap_that_is_removed_outside_send_hours_counts_what_goes_when_they_open(scene, open_page):
    scene.enroll(scene.gate(settings='caps = ["2/1h"]\nsend_hours = "12:00-17:00"'), 15)

    assert "About 13 held contacts would go" in open_page().submit(caps="").text
    assert "changed successfully" in open_page().submit(caps="5/1h").text


@pytest.mark.parametrize(
    ("path", "change", "said", "reason"),
    [
        (None, {"when_capped": "deny"}, "be refused", "frequency_capped"),
        (RULES, {"frequency_cap": ""}, "go at once", "ok"),
    ],
)
def test_form_counts_those_who_wait_out_the_frequency_cap(scene, open_page, path, change, said, reason):
    scene.configure('[account]\nfrequency_cap = "1/7d"')
    contacts = scene.contacts(11)
    scene.enroll(scene.gate(settings='when_capped = "hold"'), contacts)
    held = scene.enroll(scene.workflow("nurture"), contacts)

    asked = open_page(path).submit(**change)
    assert f"About 11 held contacts would {said}." in asked.text
    asked.submit()
    scene.wait(seconds=4)
    scene.wait(seconds=1)

    assert scene.reasons(held) == {reason: 11}


UNCAPPED = '[account]\nfrequency_cap = "9/1d"\n[[gate]]\nkey = "nurture"\ncaps = []'


def test_file_that_would_send_many_changes_nothing_unless_it_is_told_to_release(scene):
    scene.enroll(scene.gate(settings='caps = ["1/1h"]'), 15)
    before = configuration.export()

    with pytest.raises(CommandError, match=r"Nothing was changed.\s+About 14 held .* add --release"):
        scene.configure(UNCAPPED)
    scene.wait(hours=1, seconds=4)
    assert (configuration.export(), len(scene.sent)) == (before, 2)

    scene.configure(UNCAPPED, release=True)
    scene.wait(seconds=1)
    assert len(scene.sent) == 15


@pytest.mark.parametrize(("last_answer", "sent"), [("y", 30), ("", 1)])
def test_terminal_is_asked_and_asked_again_if_the_queue_grew_meanwhile(scene, monkeypatch, last_answer, sent):
    workflow, asked = scene.gate(settings='caps = ["1/1h"]'), []
    scene.enroll(workflow, 15)

    def answer(question):
        asked.append(question.split()[1])
        if len(asked) > 1:
            return last_answer
        scene.enroll(workflow, 15)
        return "yes"

    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", answer)
    with suppress(CommandError):
        scene.configure(UNCAPPED)
    scene.wait(seconds=4)

    assert (asked, len(scene.sent)) == (["14", "29"], sent)


@pytest.mark.parametrize("caps", ['caps = ["1/1h"]', 'caps = ["60/1h"]\npace = "even"'])
def test_watch_only_needs_no_confirmation_since_its_queue_keeps_to_the_caps(scene, open_page, caps):
    scene.enroll(scene.gate(settings=caps), 15)

    assert "changed successfully" in open_page().submit(watch_only="on").text
    scene.gate(settings="watch_only = false")
    scene.gate(settings="watch_only = true")
    scene.wait(seconds=4)

    assert len(scene.sent) == 1


@pytest.mark.parametrize("is_everything", [False, True])
def test_resume_shows_its_count_and_asks_again_if_much_has_changed(scene, open_page, is_everything):
    def stop():
        return gates.hold_everything() if is_everything else gates.pause(gate=Gate.objects.get())

    workflow = scene.gate(settings='caps = ["14/1h"]')
    path = GATES + ("resume_everything/" if is_everything else f"{Gate.objects.get().pk}/resume/")
    stop()
    scene.enroll(workflow, 2)
    page = open_page(path)
    assert "About 2 held contacts would go at once." in page.text

    scene.enroll(workflow, 13)
    page = page.submit()
    assert "About 14 held contacts" in page.text and "Nothing was done" in page.text
    open_page(path).submit()
    stop()
    page = page.submit()
    scene.wait(seconds=4)
    assert "Someone stopped sending again" in page.text and scene.sent == []

    page.submit()
    scene.wait(seconds=1)
    assert len(scene.sent) == 14


def test_pause_ends_the_halving_of_a_batch_that_was_claimed_before_it(scene, open_page):
    held = scene.enroll(scene.gate(settings="paused = true"), 4)
    scene.hubspot.completions.refused_ids = {held[3].executions[0].callback_id: 404}
    gates.resume(gate=Gate.objects.get())
    scene.clock.shift(4)
    batch = release.claim()

    paused = open_page(f"{GATES}{Gate.objects.get().pk}/pause/").submit()
    release.settle(batch, completions.send(HubSpot(Lane.COMPLETIONS), batch))
    scene.wait(minutes=5)
    assert "4 were in a call to HubSpot already" in paused.text and scene.sent == []

    gates.resume(gate=Gate.objects.get())
    scene.wait(seconds=1)
    assert len(scene.sent) == 3


def test_hold_everything_shows_the_first_deadline_and_alerts_before_it(scene, open_page):
    held = scene.enroll(scene.gate(settings='caps = ["1/1m"]\nmax_hold = "2m"'), 2)[1:]

    page = open_page(GATES + "hold_everything/")
    page.submit()

    for text in (page.text, overview.notices(now=timezone.now())[0].detail):
        assert "The first hold expires 4 Jan 2027, 09:02" in text and "none is lost" not in text
    assert "will expire" in Alert.objects.open().get().title
    scene.wait(seconds=119)
    assert scene.reasons(held) == {"held": 1}
    scene.wait(seconds=1)
    assert scene.reasons(held) == {"expired": 1}


def test_status_names_the_cap_that_is_full(scene, client_as):
    def listed():
        return client_as("Viewer").get(GATES).text

    scene.enroll(scene.gate(settings='caps = ["6/1h"]\npace = "even"'), 2)
    assert "At its cap" not in listed()

    scene.gate(settings='caps = []\npace = "burst"')
    SendingPolicy.objects.update(caps="1/1d")
    page = listed()
    assert "At the account&#x27;s cap" in page and "All gates: 1 of 1 per day" in page
    assert "At its cap" not in page and "No cap" not in page


@pytest.mark.parametrize(
    ("caps", "unit", "limits"),
    [
        ("500/1h, 300/1d", "hour", {"Cap 500/1h": 500}),
        ("20/10m, 100/1d", "hour", {"Most per hour at 20/10m": 120}),
        ("300/1d", "day", {"Cap 300/1d": 300}),
        ("300/7d", "day", {}),
    ],
)
def test_chart_draws_no_cap_whose_window_is_longer_than_a_bar(db, caps, unit, limits):
    parsed = Gate._meta.get_field("caps").to_python(caps)

    chart = traffic_chart(gate=None, caps=parsed, now=timezone.now())

    assert (chart.title, chart.limits) == (f"All gates, per {unit}", limits)

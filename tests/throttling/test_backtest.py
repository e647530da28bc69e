from datetime import timedelta

from auditlog.models import LogEntry
from django.utils import timezone

from tests.harness.pages import OpenForm
from tests.throttling.factories import GateFactory, HeldArrivalFactory
from throttling.models import Arrival, Gate


def page_of(key="nurture"):
    return f"/admin/throttling/gate/{Gate.objects.get(key=key).pk}/backtest/"


def proposed_column(response):
    return {label: proposed for label, _, proposed in response.context["rows"]}


def test_backtest_of_the_present_caps_gives_what_really_happened(scene, client_as):
    workflow = scene.gate(settings='caps = ["3/1h"]')
    scene.enroll(workflow, 8)
    scene.wait(minutes=61)

    page = client_as("Viewer").get(f"{page_of()}?caps=7 per hour")

    result, now = page.context["result"], timezone.now()
    assert (result.present.sent_by(now), result.present.waiting_at(now)) == (len(scene.sent), 2)
    assert (result.proposed.sent_by(now), result.proposed.held) == (8, 1)
    assert str(Gate.objects.get().caps) == "3/1h"


def test_backtest_drips_at_an_even_pace(scene, client_as):
    scene.enroll(scene.gate(), 8)
    scene.wait(minutes=25)

    page = f"{page_of()}?caps=6/1h&pace=even"
    proposed = client_as("Viewer").get(page).context["result"].proposed

    assert [f"{proposed.end_of(place).at:%H:%M}" for place in (1, 2, 3)] == ["09:00", "09:10", "09:20"]


def test_backtested_caps_are_saved_only_by_an_operator(scene, client_as):
    scene.gate()
    page = page_of()

    assert client_as("Viewer").post(page, {"caps": "9/day"}).status_code == 403
    client_as("Operator").post(page, {"caps": "1,000/day"})

    assert str(Gate.objects.get().caps) == "1000/1d"
    assert LogEntry.objects.latest("pk").changes == {"caps": ["500/1h", "1000/1d"]}


def test_saving_backtested_caps_has_capped_contacts_judged_again(scene, client_as):
    arrival = HeldArrivalFactory(state=Arrival.State.UNTIL_ELIGIBLE, reason=Arrival.Reason.FREQUENCY_CAPPED)

    client_as("Operator").post(f"/admin/throttling/gate/{arrival.gate_id}/backtest/", {"caps": "9/day"})

    assert Arrival.objects.get().due_at == timezone.now()


def test_backtest_counts_the_holds_that_have_yet_to_expire(clock, client_as):
    gate = GateFactory()
    Arrival.objects.bulk_create(HeldArrivalFactory.build_batch(391, gate=gate))

    shown = proposed_column(client_as("Viewer").get(f"{page_of()}?caps=10/1d"))

    assert (shown["Expired, or will expire"], shown["Longest wait for an email"]) == ("121", "624 h 0 min")
    assert shown["Queue finishes"] == timezone.now() + timedelta(days=27)


def test_backtest_shares_the_account_cap_with_the_other_gates(scene, client_as):
    scene.configure('[account]\ncaps = ["6/1h"]')
    scene.enroll(scene.gate("first"), 20)
    second = scene.enroll(scene.gate("second"), 5)
    scene.wait(minutes=61)

    shown = proposed_column(client_as("Viewer").get(page_of("second")))

    assert int(shown["Let through by now"]) == scene.reasons(second)["ok"] == 3


def test_those_discarded_from_a_queue_are_replayed(scene, client_as):
    scene.enroll(scene.gate(settings="paused = true"), 6)
    scene.triage("discard")
    scene.wait(seconds=4)

    assert "6 arrivals since" in client_as("Viewer").get(page_of()).text


def test_those_discarded_from_quarantine_are_not_called_nobody(scene, client_as):
    workflow = scene.gate()
    scene.threshold(workflow, "1/5m")
    scene.enroll(workflow, 1)
    scene.enroll(workflow, 6)
    scene.triage("discard")
    scene.wait(seconds=4)
    Arrival.objects.filter(outcome="allowed").delete()

    assert "6 arrivals reached this gate" in client_as("Viewer").get(page_of()).text


def test_what_is_typed_after_a_backtest_is_what_is_saved_with_its_reason(scene, client_as):
    scene.enroll(scene.gate())
    tried = OpenForm.at(client_as("Operator"), page_of()).submit(caps="15/1m", **{"try": ""})
    assert ("Proposed: 15/1m" in tried.text, str(Gate.objects.get().caps)) == (True, "500/1h")
    assert "change_reason" in tried.values

    tried.submit(caps="7/1m", change_reason="Warming up")

    entry = LogEntry.objects.latest("pk")
    assert (entry.changes, entry.additional_data["reason"]) == ({"caps": ["500/1h", "7/1m"]}, "Warming up")


def test_a_viewer_can_backtest_but_is_offered_no_save(scene, client_as):
    scene.enroll(scene.gate())

    tried = OpenForm.at(client_as("Viewer"), page_of()).submit(caps="15/1m", **{"try": ""})

    assert "Proposed: 15/1m" in tried.text
    assert "Save these settings" not in tried.text


def test_stale_backtest_keeps_what_someone_else_changed(scene, client_as):
    scene.gate()
    stale = OpenForm.at(client_as("Operator"), page_of()).submit(pace="even", **{"try": ""})
    scene.gate(settings='caps = ["5/1h"]')

    saved = stale.submit()

    assert (str(Gate.objects.get().caps), Gate.objects.get().pace) == ("5/1h", "even")
    assert "Someone else changed “Caps”" in saved.text


def test_stale_backtest_shows_a_conflict_before_it_replaces_anything(scene, client_as):
    scene.gate()
    stale = OpenForm.at(client_as("Operator"), page_of()).submit(caps="900/1h", **{"try": ""})
    scene.gate(settings='caps = ["5/1h"]')

    conflict = stale.submit()
    assert ("Someone changed this to “5 per hour”" in conflict.text, str(Gate.objects.get().caps)) == (
        True,
        "5/1h",
    )

    conflict.submit()
    assert str(Gate.objects.get().caps) == "900/1h"


def test_saving_caps_that_would_empty_the_queue_shows_the_count_first(clock, client_as):
    Arrival.objects.bulk_create(HeldArrivalFactory.build_batch(301, gate=GateFactory(caps="1/1h")))

    asked = OpenForm.at(client_as("Operator"), page_of()).submit(caps="900/1h")
    assert ("300" in asked.text, "Nothing was saved yet" in asked.text) == (True, True)
    assert str(Gate.objects.get().caps) == "1/1h"

    asked.submit()
    assert str(Gate.objects.get().caps) == "900/1h"

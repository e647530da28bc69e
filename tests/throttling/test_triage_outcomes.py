"""What a triage action takes, and what it says of them, beside other actions and a failing HubSpot."""

import pytest

from portal import completions
from portal.client import HubSpot, Lane
from sandbox import faults
from tests.harness.pages import OpenForm
from throttling.models import Arrival, Triage
from throttling.services import release, triage

PAGE = "/admin/throttling/triage/groups/"


@pytest.fixture
def operator(client_as):
    return client_as("Operator")


@pytest.fixture
def held(scene):
    """Five in quarantine, three of them at a.example. The cap has room for two."""
    workflow = scene.gate(settings='caps = ["3/1h"]')
    scene.threshold(workflow, "1/5m")
    scene.enroll(workflow)
    enrollments = scene.enroll(workflow, scene.contacts(3, "a.example") + scene.contacts(2, "b.example"))
    scene.clock.shift(4)
    return enrollments


@pytest.fixture
def figures(operator):
    def of(job):
        return {
            each.label: each.value
            for each in operator.get(job.get_absolute_url()).context["figures"]
            if each.value
        }

    return of


def preview(operator, **button):
    return OpenForm(operator, operator.post(PAGE, button, follow=True))


def test_stale_discard_leaves_those_released_since_its_preview(scene, held, operator, figures):
    discard = preview(operator, discard="")
    preview(operator, release="domain=a.example").submit(reason="Real leads")
    scene.work("throttling.run_triage")

    assert "3 have changed since" in discard.submit().text
    discard.submit(reason="A bulk edit")
    scene.wait(seconds=1)
    scene.wait(hours=1)
    scene.wait(seconds=1)

    assert scene.reasons(held) == {"ok": 3, "discarded": 2}
    assert list(map(figures, Triage.objects.order_by("pk"))) == [
        {"Status": "Done", "Discarded": 2, "Left alone": 3},
        {"Status": "Done", "Sent": 3},
    ]


def test_release_counts_each_outcome_apart_and_none_of_a_later_discard(scene, held, work, figures):
    scene.hubspot.mail.unsubscribe("p2@a.example")
    scene.clock.shift(300)
    work("suppression.sync")
    job = scene.triage("release")
    scene.wait(seconds=1)
    assert figures(job) == {"Status": "Running", "Sent": 2, "Refused": 1, "To go": 2}

    discard = scene.triage("discard")
    scene.wait(seconds=1)
    scene.wait(seconds=1)
    assert scene.reasons(held) == {"ok": 2, "suppressed": 1, "discarded": 2}
    Arrival.objects.all().delete()  # As when history is pruned.

    assert figures(job) == {"Status": "Done", "Sent": 2, "Refused": 1, "Left alone": 2}
    assert figures(discard) == {"Status": "Done", "Discarded": 2}


@pytest.mark.parametrize(
    ("action", "fault", "stopping", "hubspot", "stopped"),
    [
        ("discard", faults.rate_limited("0"), {}, {"held": 5}, {"Left alone": 5}),
        ("discard", faults.server_error(), {"In flight": 5}, {"discarded": 5}, {"Discarded": 5}),
        ("release", faults.rate_limited("0"), {}, {"held": 5}, {"Left alone": 5}),
        (
            "release",
            faults.server_error(after_effect=True),
            {"In flight": 2, "Left alone": 3},
            {"ok": 2, "held": 3},
            {"Sent": 2, "Left alone": 3},
        ),
    ],
)
def test_stop_during_a_failing_call_ends_only_when_hubspot_agrees(
    scene, held, figures, action, fault, stopping, hubspot, stopped
):
    job = scene.triage(action)
    scene.work("throttling.run_triage")
    batch = release.claim()
    triage.stop(triage=job)
    scene.work("throttling.run_triage")
    assert (figures(job)["Status"], figures(job)["In flight"]) == ("Stopping", len(batch.outputs))

    scene.hubspot.fail(fault, times=2)
    release.settle(batch, completions.send(HubSpot(Lane.COMPLETIONS), batch))
    scene.clock.shift(10)
    scene.work("throttling.run_triage")
    assert figures(job) == (
        {"Status": "Stopping"} | stopping if stopping else {"Status": "Stopped"} | stopped
    )
    scene.hubspot.recover()
    scene.wait(minutes=1)
    scene.wait(hours=2)

    assert scene.reasons(held) == hubspot
    assert figures(job) == {"Status": "Stopped"} | stopped
    assert Arrival.objects.quarantined().count() == hubspot.get("held", 0)


def test_stopped_discard_does_not_revive_a_release_that_was_stopped(scene, held):
    released = scene.triage("release")
    scene.work("throttling.run_triage")
    discard = scene.triage("discard")
    scene.work("throttling.run_triage")

    triage.stop(triage=released)
    triage.stop(triage=discard)
    scene.wait(seconds=5)

    assert scene.reasons(held) == {"held": 5}


def test_progress_page_reloads_when_the_action_ends_so_that_stop_goes(scene, held, operator):
    page = scene.triage("discard").get_absolute_url()
    polled = operator.get(page, headers={"HX-Request": "true"})
    assert "hx-trigger" in polled.text and "/stop/" in polled.text

    for _ in range(2):
        scene.wait(seconds=1)

    assert scene.reasons(held) == {"discarded": 5}
    assert "HX-Refresh" in operator.get(page, headers={"HX-Request": "true"})

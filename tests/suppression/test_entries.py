import csv
import io
import time
from datetime import timedelta

import pytest
from django.utils import timezone

from suppression import overview, retention
from suppression.models import SuppressionEntry
from suppression.rules.reasons import Change, SuppressionReason
from suppression.services import edits
from tests.harness.pages import OpenForm
from tests.suppression.conftest import SYNC
from tests.suppression.factories import SuppressionEntryFactory
from tests.suppression.files import ADA, BEN, CY

ENTRIES = "/admin/suppression/suppressionentry/"


@pytest.fixture
def operator(client_as):
    return client_as("Operator")


EXPORT_ALL = {"action": "export_selected", "select_across": 1, "_selected_action": 0}


def add(operator, addresses, **more):
    return operator.post(f"{ENTRIES}suppress/", {"confirmed": "yes", "addresses": addresses, **more})


def act_on_all(operator, action):
    return OpenForm.of_action(operator, ENTRIES, action).submit(reason="Asked")


@pytest.mark.parametrize(
    ("properties", "reason"),
    [
        ({"hs_email_optout": "true"}, "unsubscribed"),
        ({"hs_email_optout_7": True}, "unsubscribed"),
        ({"hs_email_hard_bounce_reason_enum": "UNKNOWN_USER"}, "hard_bounce"),
        ({"hs_email_optout": "false", "hs_email_hard_bounce_reason_enum": None}, None),
    ],
)
def test_hubspots_own_properties_count(why, properties, reason):
    assert why(ADA, **properties) == reason


def test_addresses_and_domains_added_by_hand_match_whatever_their_case(operator, why):
    add(operator, " ADA@Example.com \n\n*@Rival.example", until=timezone.localdate() + timedelta(days=3))

    assert [why(each) for each in ("\xa0Ada@example.COM ", "x@eu.rival.example", "x@arrival.example")] == [
        "manual",
        "manual",
        None,
    ]
    assert why(ADA, after=timedelta(days=4)) is None


def test_a_mistyped_line_is_named_and_nothing_is_added(operator):
    assert "Line 2: “ben@example” is not" in add(operator, f"{ADA}\nben@example").text
    assert not SuppressionEntry.objects.exists()


def test_an_operator_lifts_a_bounce_for_good_but_never_an_unsubscribe(operator, sandbox, work, why):
    sandbox.hubspot.mail.bounce(ADA)
    sandbox.hubspot.mail.unsubscribe(BEN)
    add(operator, CY)
    work(SYNC)

    act_on_all(operator, "lift")
    work(SYNC)

    assert [why(each) for each in (ADA, BEN, CY)] == [None, "unsubscribed", None]


def test_lifting_reports_each_outcome_apart(operator):
    add(operator, f"{ADA}\nx@eu.rival.example\n@rival.example")
    SuppressionEntryFactory(address=BEN)
    SuppressionEntryFactory(address=CY, lifted_at=timezone.now())
    chosen = SuppressionEntry.objects.exclude(address="@rival.example")

    page = OpenForm.of_action(operator, ENTRIES, "lift", chosen).submit(reason="Asked")

    assert (
        "2 lifted. 1 address stays suppressed by another entry. 1 had ended already. 1 cannot be lifted here"
    ) in page.text


def test_lifting_one_entry_says_when_another_still_covers_the_address(operator):
    add(operator, ADA)
    entry = SuppressionEntry.objects.get()
    SuppressionEntryFactory(address=ADA)

    page = OpenForm.at(operator, f"{ENTRIES}{entry.pk}/lift_one/").submit(reason="Asked")

    assert "1 lifted. 1 address stays suppressed by another entry." in page.text


def test_lifting_leaves_an_entry_that_bounced_again_since_the_preview(operator, sandbox, work, why):
    for address, days in ((ADA, 40), (BEN, 0), (CY, 5)):
        sandbox.hubspot.mail.bounce(address, at=time.time() - days * 86_400 - 5)
    work(SYNC)
    preview = OpenForm.of_action(operator, ENTRIES, "lift")
    again = [Change(address, SuppressionReason.HARD_BOUNCE, timezone.now()) for address in (ADA, BEN)]
    edits.record_changes(changes=again)

    page = preview.submit(reason="Asked")

    assert "1 lifted. 2 had changed since the preview, and were left." in page.text
    assert [why(each) for each in (ADA, BEN, CY)] == ["hard_bounce", "hard_bounce", None]


def test_an_export_brings_back_whole_providers_dates_and_notes(operator, sandbox, work, suppress):
    add(operator, "@gmail.com", reason="spam")
    add(operator, CY, until=timezone.localdate() + timedelta(days=3), reason='- "Away", says Zoë')
    sandbox.hubspot.mail.bounce(ADA, at=int(time.time()) - 20 * 86_400)
    work(SYNC)
    entries = SuppressionEntry.objects.order_by("address").values_list(
        "address", "reason", "expires_at", "note"
    )
    before = list(entries.all())
    exported = b"".join(operator.post(ENTRIES, EXPORT_ALL).streaming_content)
    SuppressionEntry.objects.all().delete()

    assert "1 will lapse on the day that the file gives" in suppress(exported, "--dry-run")
    suppress(exported)

    assert list(entries.all()) == before


def test_a_new_bounce_period_applies_to_the_bounces_already_listed(suppress, configure, why):
    suppress(ADA, "--reason=hard_bounce")

    configure('[suppression]\nbounce_period = "90d"')

    assert [why(ADA, after=timedelta(days=days)) for days in (89, 91)] == ["hard_bounce", None]


@pytest.mark.parametrize(
    ("term", "found"),
    [
        (" ADA@example.com", {ADA}),
        ("be", {BEN}),
        ("example.com", {ADA, BEN}),
        ("rival", {"@rival.example"}),
        ("@exam", {ADA, BEN}),
        ("x@eu.rival.example", {"@rival.example"}),
    ],
)
def test_search_finds_any_part_of_an_address_or_domain(operator, term, found):
    add(operator, f"{ADA}\n{BEN}\n@rival.example")

    assert {entry.address for entry in operator.get(ENTRIES, {"q": term}).context["cl"].result_list} == found


def test_an_export_has_no_formula_and_imports_as_the_same_list(operator, suppress, why):
    add(operator, BEN)
    act_on_all(operator, "lift")
    add(operator, "=1+1@example.com\n@rival.example", reason='=HYPERLINK("x")')
    suppress(ADA, "--reason=spam_complaint")

    exported = b"".join(operator.post(ENTRIES, EXPORT_ALL).streaming_content)
    SuppressionEntry.objects.all().delete()
    suppress(exported)

    cells = [cell for row in csv.reader(io.StringIO(exported.decode("utf-8-sig"))) for cell in row]
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]
    assert set(SuppressionEntry.objects.values_list("address", "reason")) == {
        ("=1+1@example.com", "manual"),
        ("@rival.example", "manual"),
        (ADA, "spam_complaint"),
    }


def test_pruning_keeps_whatever_is_in_force(sandbox, work):
    mail, long_ago = sandbox.hubspot.mail, time.time() - 400 * 86_400
    mail.unsubscribe(ADA, at=long_ago)
    mail.bounce(BEN, at=long_ago)
    mail.unsubscribe(CY, at=long_ago)
    mail.resubscribe(CY, at=long_ago + 1)
    work(SYNC)

    retention.prune(before=timezone.now() - timedelta(days=90))

    assert [entry.address for entry in SuppressionEntry.objects.all()] == [ADA]


def test_the_overview_counts_and_charts_what_hubspot_reported(sandbox, work):
    sandbox.hubspot.mail.unsubscribe(ADA)
    sandbox.hubspot.mail.bounce(BEN, at=time.time() - 40 * 86_400)
    work(SYNC)

    [figure], [chart] = overview.figures(now=timezone.now()), overview.charts(now=timezone.now())

    assert (figure.value, sum(chart.series["Unsubscribed"]), sum(chart.series["Hard bounce"])) == (1, 1, 0)

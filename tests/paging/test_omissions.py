"""What an import leaves out, it names: a value, or every row. And a filter is never left out."""

import pytest
from django.urls import reverse
from django.utils import timezone

from core.configuration.sections import ConfigurationError
from paging import alerts
from paging.models import Row, Run, Source
from paging.services import runs, schedules, staging
from paging.services.preview import preview
from tests.paging.conftest import EMAIL, FIRST_NAME, address, addresses, counts, emails, finish, pull, start


def define(sandbox, name, *args, **options):
    sandbox.hubspot.crm.define(name, *args, **options)
    return {"path": name, "property": name, "overwrite": True}


def test_a_filter_that_holds_since_is_kept_on_the_first_run(sandbox, add_source):
    sandbox.events.fill(3)
    sandbox.events.fill(4, key="7", domain="quay-events.com")
    query = {"filter": "event eq '{{event_id}}' and changed gt '{{since}}'"}

    pull(add_source(request={"path": "/registrants", "query": query}))

    [request] = sandbox.events.requests
    assert request.query["filter"] == "event eq '1042' and changed gt '1970-01-01T00:00:00Z'"
    assert emails(sandbox) == addresses(3)


def births(sandbox, count):
    return [sandbox.hubspot.crm.contact(address(number)).get("born") for number in range(count)]


@pytest.mark.parametrize("kind", ["date", "string"])
def test_a_mappings_time_unit_is_found_once_and_holds(sandbox, add_source, client_as, kind):
    born, rows = define(sandbox, "born", kind), sandbox.events.fill(3)
    mappings = [EMAIL, born | {"transform": "date" if kind == "string" else ""}]
    for number, count in enumerate([34560000000, -86400000, 631152000000]):
        rows.edit(number, born=count)
    source = add_source(mappings=mappings)
    assert preview(source=source, variables={}).rows[0].values["born"] == "1971-02-05"

    first = pull(source)
    rows.add(born=864000000)  # By itself it would pass for seconds.
    second = pull(add_source(mappings=mappings))

    assert births(sandbox, 4) == ["1971-02-05", "1969-12-31", "1990-01-01", "1970-01-11"]
    assert (first.restarts, bool(second.since), second.created, second.updated) == (0, True, 1, 0)
    page = client_as("Administrator").get(reverse("admin:paging_source_change", args=[source.pk]))
    assert page.text.count("Milliseconds, judging by its values") == 1
    assert not add_source(mappings=[EMAIL, born | {"path": "joined"}]).mapping_list[1].found_time_unit


def test_dates_in_doubt_are_left_out_until_the_unit_is_set(sandbox, add_source):
    born = define(sandbox, "born", "date")
    sandbox.events.fill(1).edit(0, born=34560000000)

    untold = pull(add_source(mappings=[EMAIL, born]))
    assert births(sandbox, 1) == [None]
    assert "Set the mapping's time unit" in untold.rows.get().reason

    pull(add_source(mappings=[EMAIL, born | {"time_unit": "milliseconds"}]))
    assert births(sandbox, 1) == ["1971-02-05"]
    assert not alerts.incomplete.open_alerts()


def test_a_checkbox_is_converted_and_a_bad_cell_costs_only_itself(sandbox, add_source, client_as):
    vip = define(sandbox, "vip", "enumeration", options=["true", "false"], field_type="booleancheckbox")
    rows = sandbox.events.fill(4)
    for number, ticked in enumerate([1, "Y", 0, "perhaps"]):
        rows.edit(number, vip=ticked)
    rows.edit(2, first_name={"error": "#ERROR!"})

    run = pull(add_source(mappings=[EMAIL, FIRST_NAME, vip]))

    contacts = [sandbox.hubspot.crm.contact(address(number)) for number in range(4)]
    assert [(each.get("firstname"), each.get("vip")) for each in contacts] == [
        ("Mira", "true"),
        ("Tomas", "true"),
        (None, "false"),
        ("Kofi", None),
    ]
    assert (counts(run), alerts.incomplete.open_alerts().count()) == ({"created": 4}, 1)
    viewer = client_as("Viewer")
    listed = viewer.get(viewer.get(run.url).context["lines"][1].url).text
    assert ["Left out firstname" in listed, "Left out vip" in listed, address(0) in listed] == [
        True,
        True,
        False,
    ]


def test_a_value_is_sent_again_once_hubspot_has_the_option(sandbox, add_source):
    sandbox.events.fill(1).edit(0, tier="Gold")
    source = add_source(mappings=[EMAIL, define(sandbox, "tier", "enumeration", options=["Silver"])])
    pull(source)
    define(sandbox, "tier", "enumeration", options=["Silver", "Gold"])

    pull(source)

    assert sandbox.hubspot.crm.contact(address(0))["tier"] == "Gold"


@pytest.mark.parametrize(
    "table",
    [{"keep": 'status == "Accepted"'}, {"rules": [{"when": 'body.error == "Accepted"', "outcome": "fail"}]}],
)
def test_a_value_in_double_quotes_is_refused_on_saving(add_source, table):
    with pytest.raises(ConfigurationError, match="'Accepted' in single quotes"):
        add_source(**table)


def test_a_stored_value_in_double_quotes_stops_runs_and_is_named(sandbox, add_source):
    source = add_source(schedule="hourly")
    Source.objects.update(keep='status == "Accepted"', next_run_at=timezone.now())

    schedules.start_scheduled(source_id=source.pk, now=timezone.now())

    assert "'Accepted' in single quotes" in alerts.refused.open_alerts().get().detail
    assert not Run.objects.exists()


def test_a_run_that_keeps_nothing_alerts_but_a_few_unwanted_changes_do_not(sandbox, add_source):
    sandbox.events.fill(3)
    pull(add_source(keep="job_title == 'buyer'"))
    assert "“keep only”" in alerts.kept_nothing.open_alerts().get().detail

    source = add_source(keep="job_title == 'Buyer'")
    pull(source)
    sandbox.events.rows.add(job_title="Seller")

    assert counts(pull(source)) == {"skipped": 1}
    assert not alerts.kept_nothing.open_alerts()


def test_rows_whose_replay_is_cancelled_are_rejected_again(sandbox, add_source):
    sandbox.events.fill(3)
    first = pull(add_source(mappings=[EMAIL, {"path": "id", "property": "ticket"}]))
    define(sandbox, "ticket")
    [cancelled] = staging.replay(rows=Row.objects.all(), now=timezone.now())
    runs.cancel(run=cancelled, now=timezone.now())

    assert (finish(cancelled).state, counts(cancelled)) == ("cancelled", {"rejected": 3})
    assert {row.reason for row in cancelled.rows.all()} == {first.error}
    finish(*staging.replay(rows=Row.objects.all(), now=timezone.now()))
    assert (emails(sandbox), len(sandbox.events.requests)) == (addresses(3), 1)


def test_a_rejected_row_that_a_cancelled_resync_read_is_rejected_again(sandbox, source):
    rows = sandbox.events.fill(2)
    rows.edit(0, email="two,commas@harbour-events.com")
    pull(source)
    resync = start(source, Run.Trigger.RESYNC)
    staging.stage(run=resync, records=[rows[0], rows[1]], now=timezone.now())
    resync.save()
    runs.cancel(run=resync, now=timezone.now())

    assert counts(finish(resync)) == {"rejected": 1, "skipped": 1}

"""What an operator sees and does."""

import csv
import io
import tomllib

import pytest
import tomli_w
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone
from django_celery_beat.models import PeriodicTask

from core.configuration.sections import ConfigurationError
from core.models import Alert
from paging import overview
from paging.models import Feed, Row, Run, Source
from paging.sections import SOURCES
from tests.harness.pages import OpenForm
from tests.paging.conftest import EMAIL, FIRST_NAME, address, counts, finish, pull, refusing_rows, start
from tests.sentinel.factories import WatchedWorkflowFactory


@pytest.fixture
def operator(client_as):
    return client_as("Operator")


def act(client, row, operation, **data):
    url = reverse(f"admin:paging_{row._meta.model_name}_{operation}", args=[row.pk])
    return client.post(url, {"confirmed": "yes", **data}, follow=True)


def test_preview_shows_what_would_happen_and_writes_nothing(sandbox, source, operator):
    crm, rows = sandbox.hubspot.crm, sandbox.events.fill(25)
    crm.add_contact(address(0), firstname="Mira")
    crm.add_contact(address(1), firstname="<Old>")
    rows.edit(2, email="")
    rows.edit(4, email=address(3))
    WatchedWorkflowFactory(
        id="1", name="Welcome", is_enabled=True, sends_email=True, trigger_properties=["firstname"]
    )

    response = act(operator, source, "preview", variable_event_id=" 1042 ")

    foreseen = {figure.label: figure.value for figure in response.context["figures"]}
    assert foreseen == {"Create": 6, "Change": 1, "Leave as it is": 1, "Skip": 2}
    assert "&lt;Old&gt; →</span> <b>Tomas" in response.text
    assert "can enroll up to 22 contacts in “Welcome”" in response.text
    assert (len(sandbox.events.requests), crm.writes, Feed.objects.count()) == (1, [], 0)


def test_preview_names_what_is_wrong(sandbox, add_source, operator):
    sandbox.events.fill(1)
    mistyped = add_source(mappings=[EMAIL, FIRST_NAME | {"property": "first"}])
    assert "no property called first" in act(operator, mistyped, "preview", variable_event_id="1042").text

    misled = add_source(records="data")
    assert "does not lead to a list" in act(operator, misled, "preview", variable_event_id="1042").text


def test_a_run_is_started_paused_resumed_and_cancelled(source, operator):
    act(operator, source, "run_now", variable_event_id="7")
    run = Run.objects.get(feed__variables={"event_id": "7"})
    progress = reverse("admin:paging_run_progress", args=[run.pk], query={"state": "running"})

    assert "HX-Refresh" not in operator.get(progress)
    assert "no second one" in act(operator, source, "run_now", variable_event_id="7").text
    assert "Wait for it to end" in act(operator, source, "resync", variable_event_id="7").text
    states = [act(operator, run, name).context["run"].state for name in ("pause", "resume", "cancel")]
    assert states == ["paused", "running", "stopping"]
    assert "HX-Refresh" in operator.get(progress)
    assert finish(run).state == "cancelled"


def test_rejected_rows_are_downloaded_as_text_and_replayed(sandbox, add_source, operator):
    sandbox.hubspot.crm.define("seats")
    sandbox.events.fill(1).edit(0, seats="=1+1")
    with refusing_rows(sandbox):
        run = pull(add_source(mappings=[EMAIL, {"path": "seats", "property": "seats"}]))

    download = act(operator, run, "download").getvalue().decode("utf-8-sig")
    replay = finish(act(operator, run, "replay").context["run"])

    [line] = csv.DictReader(io.StringIO(download))
    assert (line["Email"], line["seats"]) == (address(0), "'=1+1")
    assert "forbids it" in line["Reason"]
    assert counts(replay) == {"created": 1}
    assert "no longer applies" in act(operator, run, "replay").text


def test_a_stale_replay_takes_only_the_rows_that_are_still_rejected(sandbox, add_source, operator):
    crm = sandbox.hubspot.crm
    sandbox.events.fill(4).edit(3, email=None)
    with refusing_rows(sandbox):
        run = pull(add_source())
    stale = OpenForm.of_action(operator, reverse("admin:paging_row_changelist"), "replay")
    finish(act(operator, run.rows.get(key=address(0)), "replay_one").context["run"])
    crm.writes.clear()

    done = stale.submit()

    assert "3 rejected rows will be replayed. Left, as not rejected: 1." in stale.text
    assert "Replaying 2 of the rejected rows. Left, as not rejected: 1. 1 had changed" in done.text
    assert counts(finish(done.response.context["run"])) == {"created": 2}
    assert address(0) not in str(crm.writes)


def test_every_number_opens_a_list_whose_queries_do_not_grow(sandbox, source, operator):
    def queries():
        run = Run.objects.earliest("pk")
        figures = overview.figures(now=timezone.now()) + operator.get(run.url).context["figures"]
        urls = [figure.url for figure in figures if figure.url]
        urls += [
            reverse(f"admin:paging_{name}_changelist", query={"q": ""}) for name in ("source", "run", "row")
        ]
        urls += [reverse("admin:paging_source_change", args=[source.pk])]
        with CaptureQueriesContext(connection) as captured:
            assert {operator.get(url).status_code for url in urls} == {200}
        return len(captured)

    sandbox.events.fill(1)
    pull(source)
    few = queries()
    for event in "123":
        sandbox.events.fill(5, key=event)
        pull(source, event_id=event)

    assert queries() == few


def test_rows_are_found_by_address_as_typed(sandbox, source, operator):
    sandbox.events.fill(3)
    pull(source)

    found = operator.get(reverse("admin:paging_row_changelist"), {"q": f" {address(1).upper()} "})

    [row] = found.context["cl"].result_list
    assert "Tomas" in operator.get(reverse("admin:paging_row_change", args=[row.pk])).text


def test_the_overview_shows_a_failure_until_a_later_run(sandbox, source, operator):
    def about_imports():
        notices = operator.get("/admin/").context["notices"]
        return [notice.level for notice in notices if "import" in notice.title]

    failed = pull(source, event_id="7")
    assert (about_imports(), Alert.objects.get().link) == (["danger"], failed.url)

    sandbox.events.fill(4, key="7")
    pull(source, event_id="7")

    assert about_imports() == []
    assert overview.charts(now=timezone.now())[0].series["Created"][-1] == 4


def test_a_source_is_added_from_a_preset_and_scheduled_on_its_page(sandbox, client_as):
    admin = client_as("Administrator")
    preset = {"preset": "eventbrite", "key": "launch", "secret": "a-key", "base_url": sandbox.eventbrite.url}
    page = admin.post(reverse("admin:paging_source_add"), preset, follow=True)
    [inline] = page.context["inline_admin_formsets"]
    forms = [page.context["adminform"].form, inline.formset.management_form, *inline.formset]
    posted = {field.html_name: field.value() for form in forms for field in form if field.value()}
    posted |= {"secret": "", "schedule": "0 6 * * *"}

    assert "event_id needs a value" in admin.post(page.request["PATH_INFO"], posted).text
    posted["variables"] = "event_id = 1042"
    assert (
        "Map a field to email"
        in admin.post(page.request["PATH_INFO"], posted | {"mappings-0-DELETE": "on"}).text
    )
    assert admin.post(page.request["PATH_INFO"], posted).status_code == 302
    assert Source.objects.get().periodic_task.crontab.hour == "6"


def test_a_source_is_deleted_with_its_history_unless_a_run_is_live(sandbox, add_source, client_as):
    source, admin = add_source(schedule="0 6 * * *"), client_as("Administrator")
    sandbox.events.fill(3)
    run, url = start(source), reverse("admin:paging_source_delete", args=[source.pk])

    assert "cancel it first" in admin.post(url, {"post": "yes"}).text
    finish(run)
    admin.post(url, {"post": "yes"})
    assert [model.objects.count() for model in (Source, Row, PeriodicTask)] == [0, 0, 0]


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ({"schedule": "daily"}, "schedule: “daily” is not a schedule"),
        ({"schedule": "daily at 25:00"}, "names no time"),
        ({"schedule": "run it when you can"}, "is not a schedule"),
        ({"schedule": "daily at 13pm"}, "not a time of day"),
        ({"schedule": "every 90 minutes"}, "must divide"),
        ({"schedule": "every 0 minutes"}, "must divide"),
        ({"schedule": "61 * * * *"}, "names no time"),
        ({"schedule": "0 0 31 2 *"}, "names no time"),
        ({"schedule": "0 0 1 * mon"}, "not both"),
        ({"variables": {"event": "1"}}, r"no \{\{event\}\}"),
        ({"paging": {"style": "token"}}, 'needs "next"'),
        ({"object_type": "companies"}, "Only contacts are matched on email"),
        ({"object_type": "../x"}, "object_type: Name a kind of record"),
        ({"mappings": [FIRST_NAME]}, "Map a field to email"),
    ],
)
def test_nonsense_is_refused_by_name(add_source, table, problem):
    with pytest.raises(ConfigurationError, match=problem):
        add_source(**table)


def test_an_exported_source_applies_without_change(add_source):
    paging = {"style": "page", "param": "page", "start": 0, "total": ""}
    source = add_source(schedule="0 6 * * 1-5", initial_since="2026-01-31T09:00:00+01:00", paging=paging)

    exported = tomllib.loads(tomli_w.dumps(SOURCES.export(source)))

    assert not SOURCES.apply(exported)
    assert (exported["paging"], Source.objects.get().signature) == (paging, source.signature)

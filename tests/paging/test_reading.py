"""Every way of paging and signing in, and every way in which a listing can lie."""

import pytest

from core.connections import http
from core.connections.presets import presets_for
from core.models import Alert
from paging.models import Run, Source
from paging.sections import SOURCES
from paging.selectors import working_runs
from paging.services import pipeline
from sandbox import faults
from tests.paging.conftest import address, addresses, counts, emails, pull, start, work_on

STYLES = {
    "token": {"paging": {"style": "token", "next": "next", "param": "cursor"}},
    "last_id": {"paging": {"style": "token", "next": "items[-1].id", "param": "starting_after"}},
    "url": {"paging": {"style": "url", "next": "next"}},
    "link_header": {"paging": {"style": "link_header"}, "records": "@"},
    "page": {"paging": {"style": "page", "param": "page"}},
    "offset": {"paging": {"style": "offset", "param": "offset"}},
    "header": {
        "paging": {"style": "token", "next_header": "X-Next-Cursor", "param": "X-Cursor", "send_in": "header"}
    },
    "body": {
        "paging": {"style": "token", "next": "next", "param": "page.cursor", "send_in": "body"},
        "request": {"method": "POST", "path": "/events/{{event_id}}/registrants", "body": {"page": {"a": 1}}},
    },
}


@pytest.mark.parametrize("style", STYLES)
def test_each_style_reads_to_the_end_though_the_server_caps_the_page_size(sandbox, add_source, style):
    sandbox.events.style = style
    sandbox.events.quirks.largest_page = 7
    sandbox.events.fill(25)

    run = pull(add_source(**STYLES[style]))

    assert (run.state, counts(run), run.cursor.pages) == ("completed", {"created": 25}, 4)
    assert emails(sandbox) == addresses(25)


@pytest.mark.parametrize("style", ["token", "url", "link_header"])
def test_a_short_or_empty_page_is_not_the_end(sandbox, add_source, style):
    events = sandbox.events
    events.style, events.last_token, events.next_url_base = style, "", events.prefix
    events.quirks.empty_page, events.quirks.short_page, events.quirks.empty_last_page = 2, 3, True
    events.fill(35)

    assert pull(add_source(**STYLES[style])).state == "completed"
    assert emails(sandbox) == addresses(35)


def listing(first, count, **more):
    items = [{"id": number, "email": address(number)} for number in range(first, first + count)]
    return faults.answer(200, {"items": items, **more})


def answer_in_turn(sandbox, *answers):
    for answer in answers:
        sandbox.events.fail(answer)


@pytest.mark.parametrize("more", [{"total": 25}, {"has_more": True}])
def test_an_offset_whose_page_comes_empty_is_asked_for_again(sandbox, add_source, more):
    sandbox.events.style = "offset"
    sandbox.events.fill(25)
    sandbox.events.fail(listing(0, 0, **more), skip=1)

    assert pull(add_source(**STYLES["offset"])).state == "completed"
    assert emails(sandbox) == addresses(25)


def test_an_offset_whose_page_stays_empty_is_stepped_over(sandbox, add_source):
    hidden = listing(0, 0, has_more=True)
    answer_in_turn(sandbox, listing(0, 10, has_more=True), *[hidden] * 3, listing(10, 5, has_more=False))

    assert pull(add_source(**STYLES["offset"])).state == "completed"
    assert [request.query["offset"] for request in sandbox.events.requests] == ["0", "10", "10", "10", "20"]


@pytest.mark.parametrize("style", ["page", "offset"])
def test_numbered_pages_that_promise_more_and_stay_empty_fail_soon(sandbox, add_source, style):
    sandbox.events.fail(listing(0, 0, has_more=True), times=100)

    assert "says there is more" in pull(add_source(**STYLES[style])).error
    assert len(sandbox.events.requests) < 20


def test_a_deletion_that_shifts_numbered_pages_loses_no_row(sandbox, add_source):
    # Row 0 is deleted after page 1, so row 10 moves onto that page.
    shifted = listing(11, 4, total=14)
    answer_in_turn(
        sandbox, listing(0, 10, total=15), shifted, listing(1, 10, total=14), shifted, listing(0, 0, total=14)
    )

    run = pull(add_source(**STYLES["page"]))

    assert (run.state, run.read, emails(sandbox)) == ("completed", 15, addresses(15))


@pytest.mark.parametrize(
    ("more", "state"), [({"total": 10}, "completed"), ({"total": 11}, "failed"), ({}, "failed")]
)
def test_a_404_ends_numbered_pages_only_once_the_total_is_read(sandbox, add_source, more, state):
    answer_in_turn(sandbox, listing(0, 10, **more), faults.answer(404, {"detail": "Invalid page."}))

    assert pull(add_source(**STYLES["page"])).state == state


@pytest.mark.parametrize(
    "link",
    [
        '<?cursor=a;b>; rel="next"',
        '<?first>; rel=first, <?cursor=a;b>; rel="next last"',
        '<?cursor=a;b>; title="page=2, of 2"; REL=Next',
    ],
)
def test_a_link_header_is_understood_in_each_spelling(sandbox, add_source, link):
    answer_in_turn(sandbox, faults.answer(200, [{"id": 1}], {"Link": link}), faults.answer(200, [{"id": 2}]))

    pull(add_source(**STYLES["link_header"]))

    assert [request.query.get("cursor") for request in sandbox.events.requests] == [None, "a;b"]


@pytest.mark.parametrize(
    ("more", "state"),
    [
        ({"meta": {"total": 25}}, "failed"),
        ({"pagination": {"has_more": True}}, "failed"),
        ({"@odata.nextLink": "?skip=10"}, "failed"),
        ({"paging": {"next": {"after": "10"}}}, "failed"),
        ({"next_cursor": "a"}, "failed"),
        ({"next_cursor": "a", "has_more": False}, "completed"),
        ({"next_cursor": "", "next_page": 0, "links": {"next": None}}, "completed"),
    ],
    ids=str,
)
def test_a_misspelt_next_path_does_not_pass_for_a_single_page(sandbox, source, more, state):
    sandbox.events.fail(listing(0, 10, **more))

    assert pull(source).state == state


def test_paging_that_was_left_out_is_caught_by_the_link_header(sandbox, add_source):
    sandbox.events.style = "link_header"
    sandbox.events.fill(25)

    assert "does not follow" in pull(add_source(records="@", paging={})).error


@pytest.mark.parametrize(
    "auth",
    [
        {"type": "header", "name": "X-Api-Key"},
        {"type": "query", "name": "api_key"},
        {"type": "basic"},
        {"type": "oauth2", "client_auth": "basic"},
        {"type": "oauth2", "client_auth": "body"},
    ],
)
def test_each_way_of_signing_in_carries_over_to_next_urls(sandbox, add_source, auth):
    events = sandbox.events
    events.style, events.auth = "url", auth["type"]
    events.fill(25)
    if auth["type"] == "oauth2":
        auth = auth | {"token_url": f"{events.url}/oauth/token"}
        events.on_request = lambda request: len(events.requests) == 3 and events.expire_access_tokens()

    assert pull(add_source(auth=auth, client_id=events.client_id, **STYLES["url"])).state == "completed"
    assert emails(sandbox) == addresses(25)


def test_a_key_that_a_next_url_repeats_is_not_stored(sandbox, add_source):
    sandbox.events.fail(
        faults.answer(200, {"items": [], "next": f"?api_key={sandbox.events.api_key}&cursor=x"})
    )
    sandbox.events.fail(faults.rate_limited("60"))

    run = work_on(start(add_source(auth={"type": "query", "name": "api_key"}, **STYLES["url"])))

    assert run.cursor.position.endswith("/registrants?cursor=x")


@pytest.mark.parametrize(
    ("preset", "variables", "expected"),
    [
        ("eventbrite", {"event_id": "1042"}, {"jobtitle": "Buyer"}),
        ("zoom", {"account_id": "sandbox-account", "webinar_id": "1042"}, {"company": "Harbour Logistics"}),
        ("airtable", {"base_id": "app1", "table": "1042"}, {}),
    ],
)
def test_a_preset_survives_a_dead_token_and_then_finds_only_the_news(
    sandbox, monkeypatch, preset, variables, expected
):
    service = getattr(sandbox, preset)
    service.limits, service.quirks.largest_page = [], 20
    service.fill(50)
    service.on_request = lambda request: len(service.requests) == 3 and service.expire_page_tokens()
    monkeypatch.setenv("SOURCE_KEY", service.api_key)
    table = {
        "key": preset,
        "preset": preset,
        "base_url": service.url,
        "secret_env": "SOURCE_KEY",
        "limits": [],
    }
    if preset == "zoom":
        auth = presets_for(Source)["zoom"].settings["auth"] | {"token_url": service.token_url}
        table |= {"auth": auth, "client_id": service.client_id}
    SOURCES.apply(table | {"variables": variables})

    first = pull(Source.objects.get())
    service.rows.add()
    second = pull(Source.objects.get())

    assert (first.state, first.restarts, first.read, counts(first)) == ("completed", 1, 50, {"created": 50})
    assert counts(second) == {"created": 1, **({"unchanged": 50} if preset == "zoom" else {})}
    assert len(sandbox.hubspot.crm.writes) == 51
    assert expected.items() <= sandbox.hubspot.crm.contact(address(50)).items()


def _quirk(name, value):
    return lambda events: setattr(events.quirks, name, value)


@pytest.mark.parametrize(
    ("spoil", "table", "cause"),
    [
        (_quirk("loop_at_page", 2), {}, "loop: page 3"),
        (_quirk("stop_at_page", 2), {}, "after 20 rows, fewer than its stated total of 45"),
        (
            _quirk("token_lifetime", -1),
            {"rules": [{"status": [410], "outcome": "restart"}]},
            "after 3 restarts",
        ),
        (_quirk("token_lifetime", -1), {}, "Page 2 could not be read. HTTP 410"),
        (bool, {"records": "data"}, '"data" does not lead to a list on page 1'),
        (bool, {"paging": {"style": "token", "next": "nxt", "param": "cursor"}}, "says there is more"),
        (bool, {"paging": {"style": "page", "param": "ignored"}}, "repeats the records"),
        (bool, {"paging": {}}, "says there is more"),
        (bool, {"max_pages": 2}, "past max_pages"),
        (bool, {"variables": {"event_id": "7"}}, "HTTP 404"),
        (lambda events: setattr(events, "api_key", "another"), {}, "refuses the key"),
        (lambda events: events.fail(faults.answer(200, {"error": "oops"}), skip=1), {}, "on page 2"),
        (lambda events: events.fail(faults.answer(200, {"items": [{}] * 10_001})), {}, "too large"),
    ],
)
def test_a_doubtful_listing_fails_with_its_cause_and_keeps_the_watermark(
    sandbox, add_source, spoil, table, cause
):
    sandbox.events.fill(45)
    spoil(sandbox.events)

    run = pull(add_source(**table))

    assert (run.state, run.feed.watermark) == ("failed", None)
    assert cause in run.error
    assert cause in Alert.objects.get(cleared_at=None).detail
    assert run.read == run.created == len(emails(sandbox))


def test_a_next_url_on_another_origin_is_never_requested(sandbox, add_source):
    events = sandbox.events
    events.style, events.next_url_base = "url", events.foreign_url
    events.fill(25)

    run = pull(add_source(**STYLES["url"]))

    assert (run.state, len(events.requests)) == ("failed", 1)
    assert "another origin" in run.error


def test_an_oversized_answer_fails_the_run(sandbox, source, monkeypatch):
    monkeypatch.setattr(http, "MAX_RESPONSE_BYTES", 500)
    sandbox.events.fill(25)

    assert "larger than" in pull(source).error


@pytest.mark.parametrize(
    "fault", [faults.server_error(), faults.html(200), faults.time_out(), faults.rate_limited("0.1")]
)
def test_a_passing_fault_costs_only_its_own_page(sandbox, source, fault):
    sandbox.events.fill(30)
    sandbox.events.fail(fault, skip=1)

    run = pull(source)

    assert (run.state, counts(run), len(sandbox.events.requests)) == ("completed", {"created": 30}, 4)


def test_a_source_that_stays_down_fails_the_run_and_recovery_clears_the_alert(sandbox, source, monkeypatch):
    monkeypatch.setattr(pipeline, "MAX_READ_FAILURES", 2)
    with sandbox.events.outage():
        assert "HTTP 503" in pull(source).error

    assert pull(source).state == "completed"
    assert not Alert.objects.filter(cleared_at=None).exists()


def test_a_spent_allowance_waits_without_failing(sandbox, source):
    sandbox.events.fail(faults.answer(402))

    run = work_on(start(source))

    assert (run.state, working_runs(), run.read_failures) == (Run.State.RUNNING, {}, 0)
    assert "allowance is used up" in run.problem
    assert (run.due_at - run.started_at).total_seconds() >= 3600

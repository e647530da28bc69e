"""When a listing is over: first pages that only look whole, cursors that never end, and scroll ids."""

import pytest

from paging.models import Run
from paging.rules import pages
from paging.rules.pages import Cursor
from paging.rules.signs import signs_of_more
from paging.rules.styles import Paging
from paging.services import staging
from sandbox import faults
from tests.paging.conftest import addresses, counts, emails, finish, pull, start, work_on

SCROLL = {"style": "token", "next": "scroll_id", "param": "scroll_id"}


@pytest.mark.parametrize(
    ("style", "sign", "paging"),
    [
        ("page_info", "page_info.has_next_page is true", {"next": "page_info.end_cursor", "param": "after"}),
        (
            "continuation",
            "meta.continuationToken",
            {"next": "meta.continuationToken", "param": "continuationToken"},
        ),
        ("total_pages", "result_info.total_pages is 3", {"style": "page", "param": "page"}),
        ("opaque_offset", "it has offset", {"next": "offset", "param": "offset"}),
        ("records_url", "it has nextRecordsUrl", {"style": "url", "next": "nextRecordsUrl"}),
        ("count", "count is 25", {"style": "offset", "param": "offset"}),
    ],
)
def test_a_first_page_that_suggests_more_fails_until_paging_is_set(sandbox, add_source, style, sign, paging):
    sandbox.events.style = style
    sandbox.events.fill(25)

    unpaged = pull(add_source(paging={}))

    assert (unpaged.state, unpaged.feed.watermark, len(sandbox.events.requests)) == ("failed", None, 1)
    assert sign in unpaged.error
    assert pull(add_source(paging={"style": "token"} | paging)).state == "completed"
    assert emails(sandbox) == addresses(25)


@pytest.mark.parametrize(("rows", "paging"), [(9, {}), (25, {"style": "none"})])
def test_one_page_is_whole_if_nothing_suggests_more_or_the_operator_says_so(
    sandbox, add_source, rows, paging
):
    sandbox.events.style = "count"
    sandbox.events.fill(rows)

    assert (pull(add_source(paging=paging)).state, len(sandbox.events.requests)) == ("completed", 1)
    assert emails(sandbox) == addresses(min(rows, 10))


@pytest.mark.parametrize(
    ("answer", "path"),
    [
        ({"data": {"people": {"pageInfo": {"hasNextPage": True}}}}, "data.people.pageInfo.hasNextPage"),
        ({"has-more": 1}, '"has-more"'),
        ({"done": False}, "done"),
        ({"isLast": "false"}, "isLast"),
        ({"response_metadata": {"next_cursor": "a"}}, "response_metadata.next_cursor"),
        ({"_links": {"next": {"href": "/2"}}}, "_links.next.href"),
        ({"links": [{"rel": "next", "href": "/2"}]}, "links[?rel=='next'].href | [0]"),
        ({"LastEvaluatedKey": {"id": 4}}, "LastEvaluatedKey"),
        ({"additional_data": {"next_start": 10}}, "additional_data.next_start"),
        ({"d": {"__next": "/2"}}, "d.__next"),
        ({"meta": {"last_page": 2}}, "meta.last_page"),
        ({"hits": {"total": {"value": 11}}}, "hits.total.value"),
        ({"numFound": "11"}, "numFound"),
        ({"offset": 0}, "offset"),
        ({"offset": 10}, "offset"),
        ({"per_page": 10}, "per_page"),
        ({"count": 10}, None),
        ({"offset": 0, "limit": 50}, None),
        ({"offset": 0, "total": 10}, None),
        ({"page": 1, "total_pages": 1, "cursor": "a"}, None),
        ({"page_info": {"has_next_page": False, "end_cursor": "a"}}, None),
        ({"paging": {"currentToken": "a", "limit": 100}, "nextSyncToken": "b"}, None),
        ({"account": 77, "total_time": 340, "rate_limit": {"count": 99}, "utc_offset": 60}, None),
        ({"items": [{"next": "a", "count": 99}], "next": None}, None),
    ],
    ids=str,
)
def test_signs_of_more_are_told_from_other_fields(answer, path):
    assert [sign.path for sign in signs_of_more(body=answer, rows=10)] == ([path] if path else [])


@pytest.mark.parametrize(
    ("headers", "asked", "count"),
    [
        ({"x-total-count": "11"}, {}, 1),
        ({"x-wp-totalpages": "2"}, {}, 1),
        ({"x-ms-continuation": "a"}, {}, 1),
        ({"content-range": "0-9/25"}, {}, 1),
        ({}, {"per_page": 10}, 1),
        ({"x-total-count": "10"}, {"per_page": 10}, 0),
        ({"x-ratelimit-limit": "10", "x-request-count": "99", "content-length": "900"}, {"limit": 50}, 0),
    ],
)
def test_headers_and_a_full_page_are_signs_too(headers, asked, count):
    assert len(signs_of_more(body=[], rows=10, headers=headers, asked=asked)) == count


@pytest.mark.parametrize(
    ("endless", "rows", "paging", "calls"),
    [("same", 25, {}, 4), ("same", 0, {}, 2), ("new", 25, {"ends_on_empty_page": True}, 4)],
)
def test_a_cursor_that_is_never_null_ends_at_the_empty_page(
    sandbox, add_source, endless, rows, paging, calls
):
    sandbox.events.quirks.endless, sandbox.events.states_totals = endless, False
    sandbox.events.fill(rows)

    run = pull(add_source(paging={"style": "token", "next": "next", "param": "cursor"} | paging))

    assert (run.state, len(sandbox.events.requests), emails(sandbox)) == ("completed", calls, addresses(rows))


def turn(cursor, body, **paging):
    paging = Paging(**{"style": "token", "next": "next", "param": "after"} | paging)
    page = pages.turn_page(
        paging=paging, records_path="items", cursor=cursor, body=body, url="", headers={}, identity_path="id"
    )
    return page, pages.position_value(paging, page.cursor)


def test_empty_pages_with_ever_new_cursors_end_at_the_total_or_after_many():
    body = {"items": [], "next": "b"}

    assert turn(Cursor("a", pages=12, rows=5, total=5, empty_pages=9), body)[0].cursor.is_last
    assert not turn(Cursor("a", pages=200, rows=4, total=5, empty_pages=150), body)[0].cursor.is_last
    assert turn(Cursor("a", pages=100, empty_pages=99), body)[0].cursor.is_last
    assert not turn(Cursor("a", pages=200, empty_pages=99, longest_gap=40), body)[0].cursor.is_last


def test_ever_new_cursors_complete_by_default_and_a_gap_loses_no_row(sandbox, source, client_as):
    events = sandbox.events
    events.states_totals, events.quirks.endless = False, "new"
    events.quirks.empty_page, events.quirks.gap = 2, 10
    events.fill(25)

    run = pull(source)

    assert (run.state, emails(sandbox), len(events.requests)) == ("completed", addresses(25), 113)
    assert "The last 100 pages were empty" in client_as("Viewer").get(run.url).text


def test_an_empty_page_that_names_itself_is_asked_for_again_while_rows_are_owed():
    body = {"items": [], "next": "a", "has_more": True}

    again, at_last = (turn(Cursor("a", pages=12, empty_pages=empty), body)[0] for empty in (0, 10))

    assert (again.cursor.is_last, again.marks) == (False, {})
    assert list(at_last.marks.values()) == ["points to a page that was already read"]


@pytest.mark.parametrize("pointer", ["7", 7, [1700, "r9"], {"id": "r9"}])
def test_a_body_takes_the_cursor_back_as_it_came(pointer):
    assert turn(Cursor(), {"items": [{}], "next": pointer}, send_in="body")[1] == pointer


def test_a_loop_is_known_by_its_ids_though_the_records_differ():
    first, second = (
        turn(Cursor("a", pages=1), {"items": [{"id": 1, "served_at": at}], "next": "a"})[0] for at in (1, 2)
    )

    assert first.marks.keys() & second.marks.keys()


@pytest.fixture
def scroll(sandbox, add_source):
    sandbox.events.style = "scroll"
    sandbox.events.fill(45)
    return add_source(paging=SCROLL)


def test_one_constant_scroll_id_reads_to_the_end(sandbox, scroll):
    sandbox.events.fail(faults.rate_limited("0.1"), skip=3)

    run = pull(scroll)

    assert (run.state, run.restarts, emails(sandbox)) == ("completed", 0, addresses(45))
    assert len({request.query["scroll_id"] for request in sandbox.events.requests[1:]}) == 1


@pytest.mark.parametrize("lost_page", [2, 5])
def test_a_scroll_starts_over_when_an_answer_is_lost(sandbox, scroll, lost_page):
    sandbox.events.fail(faults.html(504, after_effect=True), skip=lost_page - 1)

    run = pull(scroll)

    assert (run.state, counts(run), emails(sandbox)) == ("completed", {"created": 45}, addresses(45))


def test_a_scroll_starts_over_when_its_worker_dies_with_pages_in_hand(sandbox, scroll, monkeypatch):
    store_page = staging.store_page

    def die_on_page_three(*, run, page, now):
        if page.cursor.pages == 3:
            monkeypatch.setattr(staging, "store_page", store_page)
            raise RuntimeError
        store_page(run=run, page=page, now=now)

    monkeypatch.setattr(staging, "store_page", die_on_page_three)
    run = work_on(start(scroll), may_crash=True)

    assert (finish(run).state, emails(sandbox)) == (Run.State.COMPLETED, addresses(45))

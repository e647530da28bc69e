"""Connecting an API that has no preset, from its address and its key."""

from typing import get_args

import pytest
from django.urls import reverse

from core.connections.credentials import Auth
from enrichment.models import Vendor
from paging.models import Source
from paging.rules.pages import Cursor
from paging.services import proving
from paging.services.reading import Reader
from sandbox.sources import events_api
from tests.harness.pages import OpenForm
from tests.paging.factories import SourceFactory

CONNECT = "/admin/paging/source/connect/"


@pytest.fixture
def api(sandbox):
    sandbox.events.limits = []
    sandbox.events.fill(25)
    return sandbox.events


@pytest.fixture
def connect(api, client_as):
    def submit(query="?limit=10", **typed):
        address = f"{api.url}/events/1042/registrants{query}"
        page = OpenForm.at(client_as("Administrator"), CONNECT)
        return page.submit(**{"key": "expo", "address": address, "secret": api.api_key} | typed)

    return submit


def explored(api, *, limits="", **request):
    """An unsaved source, set up as Spillway found it."""
    source = SourceFactory.build(base_url=api.url, secret=api.api_key)
    source.limits = Source.limits.field.to_python(limits)
    source.request = Source.request.field.to_python({"path": "/events/1042/registrants"} | request)
    found = proving.explore(source=source, sign_ins=[Auth()], told={})
    source.records, source.paging = found.records, found.paging
    return source


def read_whole(source):
    reader = Reader(source, {}, since=None, cursor=Cursor())
    return [record["id"] for page in iter(reader.next_page, None) for record in page.records]


def ids(count):
    return [f"r{number}" for number in range(count)]


@pytest.mark.parametrize("style", [style for style in get_args(events_api.Style) if style != "none"])
def test_each_paging_style_is_found_and_reads_every_record(api, style):
    api.style = style
    post = {"method": "POST", "body": {"page": {"size": 10}}} if style == "body" else {}

    assert read_whole(explored(api, query={"limit": 10}, **post)) == ids(25)


@pytest.mark.parametrize("first_page", [0, 1])
def test_pages_are_counted_from_the_right_number_though_the_answer_gives_no_sign(api, first_page):
    api.style, api.first_page, api.states_totals, api.quirks.largest_page = "page", first_page, False, 7

    assert read_whole(explored(api)) == ids(25)


@pytest.mark.parametrize("style", ["token", "link_header", "offset"])
def test_a_list_that_fits_one_page_today_is_read_whole_once_it_has_grown(api, style):
    api.style = style
    source = explored(api)
    api.fill(230)

    assert read_whole(source) == ids(230)


def test_a_cursor_that_never_ends_is_proved_on_a_short_list(api):
    api.style = "scroll"

    assert read_whole(explored(api)) == ids(25)


def test_the_paging_of_an_existing_source_is_found(api, add_source, client_as):
    source = add_source(paging={})
    page = OpenForm.at(
        client_as("Administrator"), reverse("admin:paging_source_find_paging", args=[source.pk])
    )

    assert "did not lead to a second page" in page.submit(style="page", param="page").text
    page.submit()

    source.refresh_from_db()
    assert (source.paging.style, source.paging.next, source.paging.param) == ("token", "next", "cursor")


def test_trying_stops_at_the_sources_limit(api):
    api.style = "last_id"

    assert explored(api, limits="2/1m", query={"limit": 10}).paging is None
    assert len(api.requests) <= 2


@pytest.mark.parametrize("auth", ["header", "query", "basic"])
def test_an_address_and_a_key_are_enough(api, connect, auth):
    api.auth = auth

    proven = connect()
    assert "Page two holds 10 other records" in proven.text
    assert not Source.objects.exists()
    picker = proven.submit(save="")
    picker.submit(save="")

    source = Source.objects.get()
    assert (source.auth.type, source.record_id, read_whole(source)) == (auth, "id", ids(25))
    assert source.mapped_properties == ["email", "firstname", "lastname", "company", "jobtitle"]
    assert api.api_key not in proven.text + picker.text


def test_an_unknown_cursor_parameter_is_asked_for_and_then_proved(api, connect, monkeypatch):
    monkeypatch.setitem(events_api.TOKEN_PARAMS, "token", "weiter")

    asked = connect()
    assert "How does this API page?" in asked.text
    wrong = asked.submit(style="token", param="zurueck", save="")
    assert "did not lead to a second page" in wrong.text
    assert not Source.objects.exists()
    wrong.submit(param="weiter").submit(save="")

    assert read_whole(Source.objects.get()) == ids(25)


def test_a_refusal_is_quoted_with_what_to_try(connect):
    refused = connect(secret="not-the-key").text

    assert "Invalid credentials" in refused
    assert "Copy the key again" in refused


def test_a_key_pasted_in_the_address_is_moved_out_and_goes_to_no_other_origin(api, connect):
    api.auth = "query"
    proven = connect(f"?limit=10&api_key={api.api_key}", secret="")
    assert "Page two holds" in proven.text
    assert api.api_key not in proven.text
    calls = len(api.requests)

    moved = proven.submit(address=f"{api.foreign_url}/events/1042/registrants", save="")

    assert "Paste the key again" in moved.text
    assert (len(api.requests), Source.objects.count()) == (calls, 0)


def test_oauth_is_a_form_too(api, connect):
    api.auth = "oauth2"

    page = connect(sign_in="oauth2", client_id=api.client_id, token_url=f"{api.url}/oauth/token")

    assert "Page two holds" in page.text


def test_a_vendor_is_added_without_a_call_and_its_sign_in_survives_a_stale_page(api, client_as):
    client = client_as("Administrator")
    OpenForm.at(client, reverse("admin:enrichment_vendor_connect")).submit(
        key="acme", address=api.url + "/people?email={{email}}", secret="vendor-key"
    )
    url = reverse("admin:enrichment_vendor_sign_in", args=[Vendor.objects.get().pk])
    mine = OpenForm.at(client, url)
    OpenForm.at(client, url).submit(sign_in="header", key_name="X-Key", key_prefix="Key ")
    OpenForm.at(client, url).submit()

    assert "Key in a header, as X-Key" in mine.submit(sign_in="basic").text
    elsewhere = OpenForm.at(client, url).submit(sign_in="oauth2", token_url=api.foreign_url)
    assert "enter the key again" in elsewhere.text

    vendor = Vendor.objects.get()
    assert (vendor.auth.name, vendor.secret, vendor.submit.query) == (
        "X-Key",
        "vendor-key",
        {"email": "{{email}}"},
    )
    assert (vendor.auth.prefix, api.requests) == ("Key ", [])
    assert [client_as("Operator").get(page).status_code for page in (url, CONNECT)] == [403, 403]

"""What is proposed for first answers in the shapes that well-known APIs use. The values are made up."""

import pytest

from core.connections import paths
from paging.rules import proposals
from paging.rules.signs import signs_of_more
from paging.services.proving import MAX_CALLS

NEXT = "https://api.example.com/people?c=2"
LINK = {"link": f'<{NEXT}>; rel="next"'}


def rows(id_name="id", **more):
    return [{id_name: f"k{number}", "owner_id": 7, "email": f"p{number}@x.com", **more} for number in (1, 2)]


def shape(body, records, paging, *, record_id="id", headers=None, posted=None):
    """`paging` is: style, where the position is found, and the parameter that it goes back in."""
    return body, headers or {}, posted, records, record_id, paging


SHAPES = {
    "Stripe": shape(
        {"object": "list", "url": "/v1/customers", "has_more": True, "data": rows()},
        "data",
        "token data[-1].id starting_after",
    ),
    "GitHub": shape(rows(node_id="n"), "@", "link_header", headers=LINK),
    "GitHub search": shape(
        {"total_count": 90, "incomplete_results": False, "items": rows()},
        "items",
        "link_header",
        headers=LINK,
    ),
    "Salesforce": shape(
        {"totalSize": 90, "done": False, "nextRecordsUrl": "/query/01g-2", "records": rows("Id")},
        "records",
        "url nextRecordsUrl",
        record_id="Id",
    ),
    "Zendesk": shape(
        {
            "users": rows(),
            "meta": {"has_more": True, "after_cursor": "b", "before_cursor": "a"},
            "links": {"prev": NEXT, "next": NEXT},
        },
        "users",
        "url links.next",
    ),
    "Intercom": shape(
        {"data": rows(), "pages": {"page": 1, "total_pages": 9, "next": {"page": 2, "starting_after": "Wz"}}},
        "data",
        "token pages.next.starting_after starting_after",
    ),
    "Notion": shape(
        {"results": rows(), "next_cursor": "c", "has_more": True},
        "results",
        "token next_cursor body:start_cursor",
        posted={},
    ),
    "Slack": shape(
        {"ok": True, "members": rows(), "cache_ts": 1, "response_metadata": {"next_cursor": "dX"}},
        "members",
        "token response_metadata.next_cursor cursor",
    ),
    "Shopify": shape({"customers": rows(addresses=rows())}, "customers", "link_header", headers=LINK),
    "Shopify GraphQL": shape(
        {
            "data": {
                "customers": {
                    "edges": [{"node": row} for row in rows()],
                    "pageInfo": {"hasNextPage": True, "endCursor": "e"},
                }
            }
        },
        "data.customers.edges",
        "token data.customers.pageInfo.endCursor body:variables.after",
        record_id="node.id",
        posted={"query": "query"},
    ),
    "OData 4": shape({"value": rows(), "@odata.nextLink": NEXT}, "value", 'url "@odata.nextLink"'),
    "OData 2": shape(
        {"d": {"results": rows("ID"), "__next": NEXT}}, "d.results", "url d.__next", record_id="ID"
    ),
    "Dynamics": shape(
        {"value": rows("contactid"), "@odata.nextLink": NEXT},
        "value",
        'url "@odata.nextLink"',
        record_id="contactid",
    ),
    "Google": shape(
        {"connections": rows("resourceName"), "nextPageToken": "t", "nextSyncToken": "s"},
        "connections",
        "token nextPageToken pageToken",
        record_id=None,
    ),
    "Mailchimp": shape(
        {"members": rows(), "total_items": 90, "_links": [{"rel": "self", "href": NEXT}] * 5},
        "members",
        "offset offset",
    ),
    "Jira": shape({"startAt": 0, "maxResults": 2, "total": 90, "issues": rows()}, "issues", "offset startAt"),
    "SCIM": shape(
        {"schemas": ["urn"], "totalResults": 90, "startIndex": 1, "Resources": rows()},
        "Resources",
        "offset startIndex",
    ),
    "Pipedrive": shape(
        {
            "data": rows(),
            "additional_data": {
                "pagination": {"start": 0, "more_items_in_collection": True, "next_start": 2}
            },
        },
        "data",
        "token additional_data.pagination.next_start start",
    ),
    "Marketo": shape(
        {"errors": [], "result": rows(), "moreResult": True, "nextPageToken": "t"},
        "result",
        "token nextPageToken nextPageToken",
    ),
    "JSON:API": shape(
        {"data": rows(), "included": rows() * 3, "links": {"next": NEXT}}, "data", "url links.next"
    ),
    "Asana": shape(
        {"data": rows("gid"), "next_page": {"offset": "ey", "path": "/tasks?offset=ey", "uri": NEXT}},
        "data",
        "url next_page.uri",
        record_id="gid",
    ),
    "Twilio": shape(
        {"messages": rows("sid"), "page": 0, "first_page_uri": "/M?Page=0", "next_page_uri": "/M?Page=1"},
        "messages",
        "url next_page_uri",
        record_id="sid",
    ),
    "Zoho": shape({"data": rows(), "info": {"page": 1, "more_records": True}}, "data", "page page"),
    "WordPress": shape(rows(), "@", "page page", headers={"x-wp-total": "90", "x-wp-totalpages": "45"}),
    "GitLab": shape(rows(), "@", "token x-next-page page", headers={"x-next-page": "2"}),
    "Spring": shape(
        {"_embedded": {"people": rows()}, "_links": {"next": {"href": NEXT}}, "page": {"totalPages": 9}},
        "_embedded.people",
        "url _links.next.href",
    ),
    "Elasticsearch": shape(
        {"_scroll_id": "s", "hits": {"total": {"value": 90}, "hits": rows("_id")}},
        "hits.hits",
        "token _scroll_id scroll_id",
        record_id="_id",
    ),
    "Chargebee": shape(
        {"list": [{"customer": row} for row in rows()], "next_offset": '["1","2"]'},
        "list",
        "token next_offset offset",
        record_id="customer.id",
    ),
    "Typeform": shape(
        {"total_items": 90, "page_count": 45, "items": rows("response_id")},
        "items",
        "page page",
        record_id="response_id",
    ),
    "AWS": shape(
        {"Users": rows("UserId"), "NextToken": "t"},
        "Users",
        "token NextToken body:NextToken",
        record_id="UserId",
        posted={},
    ),
    "Meta": shape(
        {"data": rows(), "paging": {"cursors": {"before": "a", "after": "b"}, "next": NEXT}},
        "data",
        "url paging.next",
    ),
    "Box": shape({"entries": rows(), "limit": 2, "next_marker": "m"}, "entries", "token next_marker marker"),
    "Close": shape({"data": rows(), "has_more": True}, "data", "offset _skip"),
    "X": shape(
        {"data": rows(), "meta": {"next_token": "t"}}, "data", "token meta.next_token pagination_token"
    ),
    "Contentful": shape(
        {"total": 90, "skip": 0, "items": [{"sys": row} for row in rows()]},
        "items",
        "offset skip",
        record_id="sys.id",
    ),
}


def told(paging):
    param = f"body:{paging.param}" if paging.send_in == "body" else paging.param
    return " ".join(filter(None, [paging.style, paging.next or paging.next_header, param]))


@pytest.mark.parametrize("name", SHAPES)
def test_the_records_and_id_come_first_and_the_paging_is_within_reach(name):
    body, headers, posted, records, record_id, paging = SHAPES[name]
    signs = signs_of_more(body=body, rows=2, headers=headers, asked=posted)
    found = paths.pick(records, body)

    guesses = proposals.pagings(
        body=body,
        signs=signs,
        last_id=f"{records}[-1].id",
        asked=posted or {},
        has_body=posted is not None,
        told={},
    )

    assert proposals.record_lists(body)[0] == records
    assert next(iter(proposals.record_ids(found, list_path=records)), None) == record_id
    assert paging in [told(guess) for guess in guesses[: MAX_CALLS - 1]]


def test_a_field_that_only_happens_to_differ_is_no_id():
    assert proposals.record_ids([{"name": "a", "paid": 1, "id": 5}, {"name": "b", "paid": 2, "id": 5}]) == []

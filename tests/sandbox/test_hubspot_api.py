import httpx
import pytest

from sandbox import faults
from sandbox.windows import busiest_window

CONTACTS = "/crm/objects/2026-09/contacts"
DETAILS = "/account-info/2026-09/details"


def upsert(api, *emails, traced=True):
    inputs = [
        {
            "id": email,
            "idProperty": "email",
            "properties": {},
            **({"objectWriteTraceId": str(n)} if traced else {}),
        }
        for n, email in enumerate(emails)
    ]
    return api.post(f"{CONTACTS}/batch/upsert", json={"inputs": inputs})


@pytest.mark.parametrize(("traced", "status", "written"), [(True, 207, 1), (False, 400, 0)])
def test_one_bad_value_sinks_only_a_batch_without_trace_ids(world, api, traced, status, written):
    response = upsert(api, "ada@example.com", "not an address", traced=traced)

    assert (response.status_code, len(world.hubspot.crm.writes)) == (status, written)


def test_a_repeated_id_or_an_oversized_batch_writes_nothing(world, api):
    assert upsert(api, "ada@example.com", "ADA@example.com").status_code == 400
    assert upsert(api, *(f"{n}@example.com" for n in range(101))).status_code == 400
    assert world.hubspot.crm.writes == []


def test_reading_a_merged_id_returns_the_survivor(world, api):
    first, second = world.hubspot.crm.add_contacts(2)
    survivor = world.hubspot.crm.merge(first, second, new_id=True)
    body = {"inputs": [{"id": second}, {"id": "1"}], "properties": ["hs_merged_object_ids"]}

    answer = api.post(f"{CONTACTS}/batch/read", json=body).json()

    assert [result["id"] for result in answer["results"]] == [survivor]
    assert second in answer["results"][0]["properties"]["hs_merged_object_ids"].split(";")
    assert answer["errors"][0]["context"]["ids"] == ["1"]


def test_each_limit_answers_429_with_its_policy(world, api):
    world.hubspot.limits = [(1, 10)]
    first, second = api.get(DETAILS), api.get(DETAILS)
    world.hubspot.used_by_other_apps = world.hubspot.daily_limit

    assert first.headers["X-HubSpot-RateLimit-Daily-Remaining"] == "624999"
    assert second.json()["policyName"] == "TEN_SECONDLY_ROLLING"
    assert api.get(DETAILS).json()["policyName"] == "DAILY"


def test_a_missing_scope_is_named(world, api):
    world.hubspot.scopes.remove("content")

    [error] = api.get("/email/public/v1/events").json()["errors"]

    assert error["context"]["requiredGranularScopes"] == ["content"]


def test_email_events_page_newest_first_under_one_query(world, api):
    for moment in (1, 2, 3):
        world.hubspot.mail.send("ada@example.com", at=moment)

    first = api.get("/email/public/v1/events", params={"limit": 2}).json()
    second = api.get("/email/public/v1/events", params={"offset": first["offset"]}).json()
    changed = api.get("/email/public/v1/events", params={"offset": first["offset"], "eventType": "SENT"})

    assert [event["created"] for event in first["events"] + second["events"]] == [3000, 2000, 1000]
    assert changed.status_code == 400


@pytest.mark.parametrize("after_effect", [False, True])
def test_a_time_out_comes_before_or_after_the_write(world, api, after_effect):
    world.hubspot.fail(faults.time_out(after_effect=after_effect))

    with pytest.raises(httpx.TransportError):
        upsert(api, "ada@example.com")

    assert len(world.hubspot.crm.writes) == after_effect


def test_an_unreachable_sandbox_refuses_connections_and_comes_back(world, api):
    with world.unreachable(), pytest.raises(httpx.ConnectError):
        api.get(DETAILS)

    assert api.get(DETAILS).status_code == 200


def test_the_busiest_window_is_rolling():
    assert busiest_window([0, 9, 10, 11, 19], 10) == 3

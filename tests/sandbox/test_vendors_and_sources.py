import pytest


def bearer(service):
    return {"Authorization": f"Bearer {service.api_key}"}


def submit(client, key):
    body = {"email": "ada@example.com", "reference": "1", "callback_url": "https://ops.example.com/back"}
    return client.post("/jobs", json=body, headers={"Idempotency-Key": key})


def test_a_repeated_key_is_not_charged_and_a_new_one_is(world, client_for):
    client = client_for(world.vendor, **bearer(world.vendor))

    ids = [submit(client, key).json()["id"] for key in "aab"]

    assert ids[0] == ids[1] != ids[2]
    assert world.vendor.paid_twice == ["ada@example.com"]


@pytest.mark.parametrize(
    ("timing", "before_the_answer", "in_all"),
    [("early", 1, 1), ("on_time", 0, 1), ("twice", 0, 2), ("late", 0, 0), ("never", 0, 0)],
)
def test_callback_timing(world, app, client_for, timing, before_the_answer, in_all):
    world.vendor.callbacks = timing

    submit(client_for(world.vendor, **bearer(world.vendor)), "a")
    assert len(app.calls) == before_the_answer
    world.settle()

    assert [call.json["status"] for call in app.calls] == ["complete"] * in_all


def test_a_call_past_the_limit_gets_429_with_a_wait(world, client_for):
    world.vendor.limits = [(1, 60)]
    client = client_for(world.vendor, **bearer(world.vendor))

    submit(client, "a")

    assert int(submit(client, "b").headers["Retry-After"]) > 0
    assert world.vendor.throttled == 1


def test_token_paging_reaches_every_row_past_empty_and_short_pages(world, client_for):
    world.events.fill(250)
    world.events.quirks.empty_page, world.events.quirks.short_page = 2, 3
    client = client_for(world.events, **bearer(world.events))

    pages = [client.get("/events/1042/registrants").json()]
    while cursor := pages[-1]["next"]:
        pages.append(client.get("/events/1042/registrants", params={"cursor": cursor}).json())

    assert [len(page["items"]) for page in pages] == [100, 0, 34, 100, 16]
    assert len({item["id"] for page in pages for item in page["items"]}) == 250


def test_since_lists_only_the_edited_rows(world, client_for):
    world.events.fill(1_000_000).edit(7, first_name="Edited")
    since = int(world.events.rows[7]["updated_at"]) - 60

    page = client_for(world.events, **bearer(world.events)).get(f"/events/1042/registrants?since={since}")

    assert [item["id"] for item in page.json()["items"]] == ["r7"]

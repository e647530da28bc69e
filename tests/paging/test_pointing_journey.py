"""From an address and a key to contacts in HubSpot, in Chromium, with no JSON typed."""

from playwright.sync_api import expect

from paging.models import Run
from tests.paging.conftest import address, counts, finish


def test_an_api_with_no_preset_is_connected_by_pointing(sandbox, add_source, visit):
    api = sandbox.events
    api.style, api.auth, rows = "page_info", "header", api.fill(25)
    for number in range(25):
        rows.edit(number, stage=["hot", "Customer"][number % 2], status="declined" if number < 3 else "going")

    page = visit("/admin/paging/source/add/")
    page.get_by_role("link", name="Connect it by its address").click()
    page.get_by_label("Name").first.fill("expo")
    page.locator("#id_address").fill(f"{api.url}/events/1042/registrants?limit=10")
    page.get_by_label("API key").fill("mistyped")
    page.get_by_role("button", name="Connect").click()
    expect(page.get_by_text("Invalid credentials")).to_be_visible()
    page.get_by_label("API key").fill(api.api_key)
    page.get_by_role("button", name="Connect").click()
    expect(page.get_by_text("Page two holds 10 other records")).to_be_visible()
    page.get_by_role("button", name="Save and map fields").click()

    page.get_by_label("Find a field or value").fill("hot")
    expect(page.locator("#sample button:visible")).to_have_count(1)
    page.get_by_role("button", name="hot").click()
    page.get_by_label("HubSpot property for stage").fill("lifecyclestage")
    page.keyboard.press("Tab")
    expect(page.get_by_text("13 of 25 in the sample would not fit")).to_be_visible()
    page.get_by_label("In HubSpot, hot is").select_option("lead")
    expect(page.get_by_text("would not fit")).to_be_hidden()
    page.get_by_role("button", name="Remove job_title").click()
    expect(page.get_by_label("HubSpot property for job_title")).to_be_hidden()
    page.get_by_role("button", name="Add a filter").click()
    page.get_by_label("Field", exact=True).select_option("status")
    page.get_by_label("Value", exact=True).fill("going")
    expect(page.get_by_text("Keeps 22 of the 25 records")).to_be_visible()
    page.get_by_label("Find a field or value").fill("")
    page.set_viewport_size({"width": 390, "height": 844})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("button", name="Run now").click()
    page.wait_for_url("**/paging/run/**")

    assert counts(finish(Run.objects.get())) == {"created": 22, "skipped": 3}
    written = {
        each.properties["email"]: each.properties for each in sandbox.hubspot.crm.contacts.records.values()
    }
    assert [written[address(number)]["lifecyclestage"] for number in (3, 4)] == ["customer", "lead"]
    assert not written[address(3)].get("jobtitle")

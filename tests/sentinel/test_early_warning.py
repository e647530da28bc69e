from datetime import timedelta

import pytest
from django.utils import timezone

from sandbox.hubspot import enrich, gate, send_email
from sentinel.selectors.workflows import workflows_at_risk
from sentinel.services.early_warning import PropertyChange, note_changes


@pytest.fixture(autouse=True)
def account(sandbox, sync, configure):
    configure('[account]\nproperty_changes = "5/5m"\n[[gate]]\nkey = "nurture"')
    flows = sandbox.hubspot.workflows
    flows.add(gate("nurture"), send_email(), name="Gated", trigger="jobtitle")
    flows.add(send_email(), name="Bare", trigger="jobtitle")
    flows.add(send_email(), name="Dormant", trigger="jobtitle", isEnabled=False)
    flows.add(enrich("acme"), name="Silent", trigger="company")
    sync()


@pytest.fixture
def bulk_edit(sandbox, work):
    contacts = sandbox.hubspot.crm.add_contacts(6)

    def edit(name, value, *, count=6):
        for contact_id in contacts[:count]:
            sandbox.hubspot.crm.edit(contact_id, source="IMPORT", **{name: value})
        sandbox.settle()
        work("console.dispatch_events")

    for name in ("jobtitle", "company"):
        sandbox.hubspot.webhooks.subscribe("object.propertyChange", name)
    return edit


def test_burst_on_a_trigger_names_the_property_its_source_and_the_workflows(bulk_edit, slack):
    bulk_edit("jobtitle", "Buyer", count=5)
    assert slack() == []

    bulk_edit("jobtitle", "Manager")
    bulk_edit("jobtitle", "Director")

    [text] = slack()
    assert "“jobtitle”" in text
    assert "Change source: IMPORT. Workflows at risk: Bare (unprotected), Gated (protected)." in text


def test_burst_that_triggers_no_email_is_quiet(bulk_edit, slack):
    bulk_edit("company", "Larkfield")

    assert slack() == []


def test_old_changes_delivered_together_are_no_burst(slack):
    now = timezone.now()

    note_changes(changes=[PropertyChange("jobtitle", "FORM", now - timedelta(hours=3))] * 50, now=now)

    assert slack() == []


def test_import_preview_learns_the_same_workflows():
    assert [str(each) for each in workflows_at_risk(properties=["email", "jobtitle"])] == ["Bare", "Gated"]

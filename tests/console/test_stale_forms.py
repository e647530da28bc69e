"""Two people have the same settings open."""

import pytest
from auditlog.models import LogEntry
from django.contrib.auth.models import User

from console import configuration
from enrichment.models import Vendor
from paging.models import Source
from sandbox.hubspot import gate, send_email
from tests.console import data
from tests.harness.pages import OpenForm
from throttling.models import Gate, SendingPolicy


@pytest.fixture
def open_page(sandbox, configure, administrator):
    data.configure_everything(configure, sandbox, caps="500/1h")

    def open_form(row):
        path = f"/admin/{row._meta.app_label}/{row._meta.model_name}/{row.pk}/change/"
        return OpenForm.at(administrator, path)

    return open_form


def nurture():
    return Gate.objects.get(key="nurture")


def test_saving_the_hours_keeps_a_cap_that_was_lowered_meanwhile(sandbox, open_page):
    first = open_page(nurture())
    open_page(nurture()).submit(caps="5/1h")

    saved = first.submit(send_hours="00:00-24:00")

    hubspot = sandbox.hubspot
    hubspot.engine.enroll(hubspot.workflows.add(gate("nurture"), send_email()), hubspot.crm.add_contacts(9))
    assert (len(hubspot.mail.sent), nurture().send_hours) == (5, "00:00-00:00")
    assert "Someone else changed “Caps”" in saved.text


@pytest.mark.parametrize(
    ("before", "theirs"),
    [
        ({"watch_only": "on"}, {"watch_only": False}),
        ({}, {"watch_only": "on"}),
        ({}, {"send_days": ["mon", "fri"]}),
        ({"send_days": ["mon"]}, {"send_days": False}),
        ({}, {"repeat_guard": ""}),
        ({}, {"overflow": "deny"}),
    ],
)
def test_every_kind_of_field_keeps_the_other_persons_change(open_page, before, theirs):
    open_page(nurture()).submit(**before)
    first, unchanged = open_page(nurture()), configuration.export()
    open_page(nurture()).submit(**theirs)
    after_theirs = configuration.export()

    first.submit()

    assert configuration.export() == after_theirs != unchanged


def test_a_real_conflict_is_shown_once_and_keeps_what_was_typed(open_page):
    first = open_page(nurture())
    open_page(nurture()).submit(caps="5/1h", exempt="on")

    refused = first.submit(caps="50/1h", max_hold="3d")
    assert "Someone changed this to “5 per hour”" in refused.text
    assert "Cap 50/1h" not in refused.text
    assert (str(nurture().caps), refused.values["caps"], refused.values["max_hold"]) == (
        "5/1h",
        ["50/1h"],
        ["3d"],
    )

    refused.submit()
    assert (str(nurture().caps), str(nurture().max_hold), nurture().exempt) == ("50/1h", "3d", True)


def test_the_same_change_by_both_is_no_conflict(open_page):
    first = open_page(nurture())
    open_page(nurture()).submit(caps="5/1h")

    assert "was changed successfully" in first.submit(caps="5 per hour").text


def test_an_account_cap_set_meanwhile_is_not_removed(open_page):
    first = open_page(SendingPolicy.load())
    open_page(SendingPolicy.load()).submit(caps="100/1d")

    first.submit(frequency_cap="2/7d")

    assert (str(SendingPolicy.load().caps), str(SendingPolicy.load().frequency_cap)) == ("100/1d", "2/7d")


def test_someone_switched_off_stays_off_and_is_logged_out_for_good(open_page, client_as):
    theirs = client_as("Viewer")
    user = User.objects.get(username="viewer")
    first = open_page(user)
    open_page(user).submit(is_active=False, role="Operator")

    saved = first.submit(first_name="Ada")
    user.refresh_from_db()
    assert (user.is_active, user.first_name, user.groups.get().name) == (False, "Ada", "Operator"), saved.text

    open_page(user).submit(is_active="on")
    assert theirs.get("/admin/").status_code == 302


@pytest.mark.parametrize("model", [Vendor, Source])
def test_a_connection_saved_untouched_changes_nothing_and_sees_no_change(open_page, model):
    before, entries = configuration.export(), LogEntry.objects.count()

    saved = open_page(model.objects.get()).submit()

    assert "was changed successfully" in saved.text and "Someone" not in saved.text
    assert (configuration.export(), LogEntry.objects.count()) == (before, entries)


def test_mappings_changed_or_removed_meanwhile_stay_so(open_page):
    vendor = Vendor.objects.get()
    _, changed = vendor.mappings.all()
    first = open_page(vendor)
    open_page(vendor).submit(
        **{"mappings-0-DELETE": "on", "mappings-1-overwrite": "on"}, headers='{"a": "b"}'
    )

    first.submit(**{"mappings-1-property": "city"})

    assert list(vendor.mappings.values_list("pk", "overwrite", "property")) == [(changed.pk, True, "city")]
    assert Vendor.objects.get().headers == {"a": "b"}


@pytest.mark.parametrize(
    ("theirs", "mine", "said"),
    [("DELETE", "overwrite", "Someone removed a row"), ("overwrite", "DELETE", "Someone changed a row")],
)
def test_deleting_and_changing_one_mapping_is_a_conflict(open_page, theirs, mine, said):
    first = open_page(Vendor.objects.get())
    open_page(Vendor.objects.get()).submit(**{f"mappings-0-{theirs}": "on"})
    before = configuration.export()

    refused = first.submit(**{f"mappings-0-{mine}": "on"})

    assert said in refused.text and configuration.export() == before
    assert "was changed successfully" in refused.submit(**{"mappings-0-DELETE": "on"}).text


def test_a_pasted_key_outlives_the_forms_errors_and_is_never_on_the_page(open_page):
    refused = open_page(Vendor.objects.get()).submit(secret="a-new-key-1234", limits="lots")
    refused_again = refused.submit(limits="plenty")
    refused_again.submit(limits="5/1s")

    assert "a-new-key-1234" not in refused.text + refused_again.text
    assert Vendor.objects.get().secret == "a-new-key-1234"


def test_adding_deleting_and_a_new_password_each_take_a_reason(administrator):
    def submit(path, **values):
        page = OpenForm.at(administrator, path)
        assert "change_reason" in page.values, path
        page.submit(**values, change_reason=f"Why {path}")
        assert LogEntry.objects.filter(additional_data__reason=f"Why {path}").exists(), path

    password = dict.fromkeys(["password1", "password2"], "a quiet reservoir 41")
    submit("/admin/throttling/gate/add/", key="spare")
    submit(f"/admin/throttling/gate/{Gate.objects.get().pk}/delete/")
    submit("/admin/auth/user/add/", username="colleague", **password)
    submit(f"/admin/auth/user/{User.objects.get(username='colleague').pk}/password/", **password)


@pytest.mark.parametrize("term", ["administrator", "longest hold", "max_hold"])
def test_the_audit_log_is_searched_by_user_and_by_field(open_page, administrator, term):
    open_page(nurture()).submit(max_hold="3d", change_reason="The webinar")

    assert "The webinar" in administrator.get("/admin/auditlog/logentry/", {"q": term}).text
    assert "The webinar" not in administrator.get("/admin/auditlog/logentry/", {"q": "nobody"}).text

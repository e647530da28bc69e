import pytest
from auditlog.models import LogEntry

from enrichment.models import Vendor
from paging.models import Source
from tests.console.data import configure_everything

LOG = "/admin/auditlog/logentry/"


@pytest.mark.parametrize("model", [Vendor, Source])
def test_a_replaced_key_or_header_is_logged_without_its_value(model, sandbox, configure, administrator):
    configure_everything(configure, sandbox)
    configure_everything(configure, sandbox)
    assert "API key" not in administrator.get(LOG).text
    connection = model.objects.get()

    connection.secret, connection.headers = "a-new-key-5521", {"X-Account": "harbour-7734"}
    connection.save()

    log = administrator.get(LOG).text
    assert [text in log for text in ("New API key", "New headers")] == [True, True]
    assert [text in log for text in ("a-new-key-5521", "harbour-7734")] == [False, False]


def test_an_addition_lists_only_what_was_filled_in(sandbox, configure, administrator):
    configure_everything(configure, sandbox)
    entry = LogEntry.objects.get_for_model(Vendor).get()

    page = administrator.get(f"{LOG}{entry.pk}/change/").text

    assert "Key: acme" in page
    assert ": blank" not in page
    assert "/history/" not in page

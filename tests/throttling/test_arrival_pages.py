import pytest

from core.admin import base
from tests.throttling.factories import HeldArrivalFactory
from throttling.selectors import wording

LIST = "/admin/throttling/arrival/"


@pytest.mark.parametrize("filters", [{}, {"show": "held"}, {"outcome": "queued"}])
def test_pages_of_the_list_follow_each_other_newest_first(client_as, filters):
    HeldArrivalFactory.create_batch(3, state="refused", reason="discarded", due_at=None, finished_at=None)
    held = [arrival.pk for arrival in HeldArrivalFactory.create_batch(110)]
    viewer = client_as("Viewer")

    lists = [viewer.get(LIST, filters | {"p": page}).context["cl"] for page in (1, 2, 3)]

    shown = [arrival.pk for each in lists for arrival in each.result_list]
    assert shown[:110] == held[::-1]
    assert len(shown) == lists[0].result_count == (110 if filters else 113)


def test_list_stops_counting(client_as, monkeypatch):
    monkeypatch.setattr(base, "MAX_COUNTED_ROWS", 60)
    HeldArrivalFactory.create_batch(62)

    changelist = client_as("Viewer").get(LIST).context["cl"]

    assert (str(changelist.result_count), len(changelist.result_list)) == ("60+", 50)


def test_page_works_out_what_happened_once_and_afresh(client_as, monkeypatch):
    told = iter(["First telling.", "Second telling."])
    monkeypatch.setattr(wording, "sentence", lambda *args, **kwargs: next(told))
    url, viewer = HeldArrivalFactory().get_absolute_url(), client_as("Viewer")

    assert "First telling." in viewer.get(url).text
    assert "Second telling." in viewer.get(url).text

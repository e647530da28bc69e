"""An action on a list takes only what its preview showed."""

from core.admin import selections
from core.models import Alert
from tests.console.factories import AlertFactory
from tests.harness.pages import OpenForm

ALERTS = "/admin/core/alert/"


def test_select_all_leaves_out_rows_that_came_or_changed_after_the_preview(administrator):
    ended, *_ = AlertFactory.create_batch(3)
    preview = OpenForm.of_action(administrator, ALERTS, "dismiss")
    newcomer = AlertFactory()
    Alert.objects.filter(pk=ended.pk).clear()

    done = preview.submit()

    assert "3 of the selected alerts are open" in preview.text
    assert "2 dismissed. 1 had changed since the preview, and was left." in done.text
    assert list(Alert.objects.open()) == [newcomer]


def test_a_preview_is_confirmed_once(administrator):
    alert = AlertFactory()
    preview = OpenForm.of_action(administrator, ALERTS, "dismiss", [alert])
    preview.submit()
    Alert.objects.update(cleared_at=None)

    assert "confirmed already" in preview.submit().text
    assert Alert.objects.open().exists()


def test_too_many_rows_are_refused_with_the_limit(administrator, monkeypatch):
    monkeypatch.setattr(selections, "MOST_ROWS", 2)
    AlertFactory.create_batch(3)

    assert "at most 2 rows" in OpenForm.of_action(administrator, ALERTS, "dismiss").text

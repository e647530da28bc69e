from importlib import import_module

from django.apps import apps

from portal.email_events.reading import cursors
from suppression import alerts
from tests.console.factories import AlertFactory
from tests.suppression.factories import MirroredAddressFactory


def test_email_events_are_read_on_from_where_they_were(db):
    assert len([cursor for cursor in cursors() if cursor.synced_until]) == 6


def test_the_alert_about_a_rejected_look_up_stays_open_while_its_trouble_lasts(db):
    detail = "HubSpot would not look up @rival.example, which is tried again daily. HubSpot answered 400: No"
    alert = AlertFactory(kind="suppression.lookup", subject="", detail=detail)
    MirroredAddressFactory(address="@rival.example")

    import_module("suppression.migrations.0002_rejected_look_ups").note_rejection(apps, None)
    alerts.lookup_rejected.check()

    assert list(alerts.lookup_rejected.open_alerts().values_list("pk", "detail")) == [(alert.pk, detail)]

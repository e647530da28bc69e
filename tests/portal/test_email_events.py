import time
from datetime import timedelta
from types import SimpleNamespace

import pytest

from core.work.progress import DONE
from portal.email_events import reading
from portal.email_events.reading import EventReader
from sandbox import faults

ADA, BEN = "ada@example.com", "ben@example.com"
SLICE = SimpleNamespace(seconds_left=10, renew=lambda: None)


@pytest.fixture
def follow(sandbox, monkeypatch):
    """A reader, and the list of the recipients that it has been given."""
    monkeypatch.setattr(reading, "READERS", {})

    def reader(feature, event_type, **options):
        seen = []
        return EventReader(
            feature, event_type, lambda events: seen.extend(each.recipient for each in events), **options
        ), seen

    return reader


def test_two_features_each_get_the_history_of_one_type(sandbox, follow):
    sandbox.hubspot.mail.bounce(ADA, at=time.time() - 9 * 86_400)
    sandbox.hubspot.mail.bounce(BEN, at=time.time() - 2 * 86_400)
    first, everyone = follow("first", "BOUNCE")
    second, recent = follow("second", "BOUNCE", history=timedelta(days=7))

    assert first.read(SLICE) is DONE
    assert [bool(cursor.synced_until) for cursor in reading.cursors()] == [True, False]
    second.read(SLICE)

    assert (everyone, recent) == ([BEN, ADA], [BEN])


def test_corrections_are_never_read_ahead_of_what_they_correct(sandbox, follow):
    sandbox.hubspot.mail.add_event("DROPPED", ADA, at=time.time() - 60)
    sent, _ = follow("first", "SENT")
    dropped, seen = follow("first", "DROPPED", after=sent)
    sandbox.hubspot.fail(faults.answer(400, {"message": "Invalid input"}), times=1)

    for reader in (dropped, sent, dropped):
        reader.read(SLICE)
    assert (seen, sent.cursor().error) == ([], "HubSpot answered 400: Invalid input")
    for reader in (sent, dropped):
        reader.read(SLICE)

    assert (seen, dropped.cursor().synced_until) == ([ADA], sent.cursor().synced_until)

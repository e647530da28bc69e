"""The sentinel knows no contact, but what people type for it can mention one."""

from datetime import datetime

from portal import mentions
from portal.contacts import Person
from sentinel.models import Campaign, IncidentEvent

FREE_TEXT: mentions.FreeText = [
    (Campaign.objects.all(), ["name"]),
    (IncidentEvent.objects.all(), ["detail"]),
]


def erase(*, person: Person, now: datetime) -> None:
    mentions.erase(person, FREE_TEXT)

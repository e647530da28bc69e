"""The events of a source whose preset can list them, so that one is picked by name."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any

from django.db import transaction

from core.connections import paths
from core.connections.presets import presets_for
from core.db.locks import Lock, lock
from paging.models import Source
from paging.rules.pages import Cursor
from paging.services import allowance, runs
from paging.services.reading import FailedFetch, Reader

VARIABLE = "event_id"
MAX_PAGES = 10  # Each costs a call of the allowance, while someone waits.
MAX_LABEL = 200


@dataclass(frozen=True)
class Events:
    labels: dict[str, str]  # By id.
    is_whole: bool


def can_list(source: Source) -> bool:
    preset = presets_for(Source).get(source.preset)
    return bool(preset and preset.events) and VARIABLE in source.variable_names


def listed(*, source: Source) -> Events:
    """They page as the source's records do. Raises CannotStart."""
    listing, lister = presets_for(Source)[source.preset].events, copy(source)
    lister.request = Source._meta.get_field("request").to_python(listing["request"])
    lister.max_pages = MAX_PAGES
    reader = Reader(lister, source.variables, since=None, cursor=Cursor())
    labels: dict[str, str] = {}
    is_whole = False
    while not reader.is_stopped and (page := allowance.next_page(reader, lister)):
        if isinstance(page, FailedFetch):
            raise runs.CannotStart(f"The events could not be listed. {page.reason}")
        events = [paths.pick(listing["fields"], record) for record in page.records]
        labels |= {str(event["id"]): _label(event) for event in events if event and event["id"]}
        is_whole = page.cursor.is_last
    return Events(labels, is_whole)


@transaction.atomic
def choose(*, source: Source, event_id: str, name: str, instead_of: str) -> bool:
    """Returns False, and changes nothing, if someone has chosen another since `instead_of` was shown."""
    lock(Lock.CONFIGURATION)
    runs.lock_starts(source)
    current = Source.objects.select_for_update(no_key=True).get(pk=source.pk)
    if current.variables.get(VARIABLE, "") not in (instead_of, event_id):
        return False
    current.variables = current.variables | {VARIABLE: event_id}
    current.save(update_fields=["variables"])
    with suppress(runs.CannotStart):  # Another variable is left to workflows.
        feed = runs.feed_for(source=current, given={})
        feed.name = name
        feed.save(update_fields=["name"] if feed.pk else None)
    return True


def _label(event: dict[str, Any]) -> str:
    """With its day and code, since a yearly event keeps its name."""
    details = ", ".join(filter(None, [str(event["start"] or "")[:10], str(event["code"] or "")]))
    name = str(event["name"] or event["id"])[:MAX_LABEL]
    return f"{name}, {details}" if details else name

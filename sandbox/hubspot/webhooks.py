"""App webhook subscriptions."""

import itertools
import time
from functools import partial
from typing import Any

from sandbox.connection import Answer
from sandbox.courier import Courier, Delivery
from sandbox.hubspot.app import App
from sandbox.wire import Json, millis

PATH = "/hubspot/events"
BATCH_SIZE = 100
MOST_RETRIES = 10


class Webhooks:
    def __init__(self, app: App) -> None:
        self.courier = Courier(app.world, connections=10, patience=5)
        self.retry_delay = 1.0
        self.delivered: list[Json] = []
        self.abandoned: list[Json] = []
        self._app = app
        self._subscriptions: set[tuple[str, str | None]] = set()
        self._waiting: list[Json] = []
        self._ids = itertools.count(3_100_000_001)

    def subscribe(self, subscription_type: str, property_name: str | None = None) -> None:
        """From now on, send the CRM's changes of a type such as `object.creation`."""
        self._subscriptions.add((subscription_type, property_name))

    def event(self, subscription_type: str, object_id: str, **fields: Any) -> Json:
        """Build an event without sending it."""
        is_generic = subscription_type.startswith("object.")
        return {
            "eventId": next(self._ids),
            "subscriptionId": 550001,
            "portalId": self._app.portal_id,
            "appId": self._app.id,
            "occurredAt": millis(time.time()),
            "subscriptionType": subscription_type,
            "attemptNumber": 0,
            "objectId": int(object_id),
            **({"objectTypeId": "0-1"} if is_generic else {}),
            **fields,
        }

    def send(self, events: list[Json]) -> None:
        self._dispatch(events)
        self._app.world.deliver_in_process()

    def note_change(self, change: str, type_id: str, object_id: str, **fields: Any) -> None:
        if not self._subscriptions:
            return
        name = fields.get("propertyName")
        if (f"object.{change}", name) in self._subscriptions:
            self._hold(self.event(f"object.{change}", object_id, objectTypeId=type_id, **fields))
        if type_id == "0-1" and (f"contact.{change}", name) in self._subscriptions:
            self._hold(self.event(f"contact.{change}", object_id, **fields))

    def _hold(self, event: Json) -> None:
        """Wait for the next tick, so that changes made together arrive together."""
        with self._app.world.lock:
            if not self._waiting:
                self._app.world.call_at(0, self._flush)
            self._waiting.append(event)

    def _flush(self) -> None:
        events, self._waiting = self._waiting, []
        self._dispatch(events)

    def _dispatch(self, events: list[Json]) -> None:
        for start in range(0, len(events), BATCH_SIZE):
            batch = events[start : start + BATCH_SIZE]
            pack = partial(self._app.sign, PATH, batch)
            self.courier.send(Delivery(pack, partial(self._on_answer, batch)))

    def _on_answer(self, batch: list[Json], answer: Answer) -> None:
        attempt = batch[0].get("attemptNumber", 0)
        if answer.ok:
            self.delivered += batch
        elif attempt >= MOST_RETRIES:
            self.abandoned += batch
        else:
            again = [event | {"attemptNumber": attempt + 1} for event in batch]
            due = time.time() + self.retry_delay * 2**attempt
            self._app.world.call_at(due, partial(self._dispatch, again))

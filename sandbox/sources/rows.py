"""A list of registrants that is computed on demand, so that a million take no memory."""

import time
from collections.abc import Sequence
from typing import Any

from sandbox.wire import Json

DAY = 86400
FIRST_NAMES = ["Mira", "Tomas", "Ada", "Kofi", "Yuki", "Zoë", "Ravi"]
LAST_NAMES = ["Oduya", "Lindqvist", "Moreau", "Tanaka", "O'Neill"]


class Rows:
    """Row N has the id `rN` and the email `registrantN@DOMAIN`, and last changed a day ago."""

    def __init__(self, count: int = 0, *, domain: str = "harbour-events.com") -> None:
        self.count = count
        self.domain = domain
        self._generated_at = time.time() - DAY
        self._edits: dict[int, Json] = {}

    def __getitem__(self, number: int) -> Json:
        generated = {
            "id": f"r{number}",
            "email": f"registrant{number}@{self.domain}",
            "first_name": FIRST_NAMES[number % len(FIRST_NAMES)],
            "last_name": LAST_NAMES[number % len(LAST_NAMES)],
            "company": "Harbour Logistics",
            "job_title": "Buyer",
            "updated_at": self._generated_at,
        }
        return generated | self._edits.get(number, {})

    def edit(self, number: int, **fields: Any) -> None:
        """Change a row, or give it extra fields. It counts as changed now."""
        self._edits[number] = self._edits.get(number, {}) | {"updated_at": time.time()} | fields

    def add(self, **fields: Any) -> None:
        self.edit(self.count, **fields)
        self.count += 1

    def changed_since(self, since: float) -> Sequence[int]:
        """The numbers of the rows that changed at that moment or later."""
        if since <= self._generated_at:
            return range(self.count)
        return sorted(n for n, edit in self._edits.copy().items() if edit["updated_at"] >= since)

"""Finding a person in text that is not about them alone, and blanking them there."""

import re
from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import quote, unquote

import msgspec
from django.db.models import Q, QuerySet

from core.text.emails import normalize_email
from portal.contacts import Person

ERASED = "[erased]"
# A shorter id could as well be a cap or a count, so it is a mention only after a word such as "contact".
UNMISTAKABLE_ID_LENGTH = 7
_ADDRESS = re.compile(r"(?<![\w.+%-])\w[\w.+%'-]{0,63}@[\w-]{1,63}(?:\.[\w-]{1,63})+")

# Rows, and their columns that can mention anyone, because people type them or they quote another system.
FreeText = list[tuple[QuerySet[Any], list[str]]]


def addresses_in(value: Any) -> Iterator[str]:
    """The normalized addresses anywhere in a text or a JSON value, those inside URLs included."""
    if isinstance(value, str):
        text = unquote(value) if "%40" in value else value
        if "@" in text:
            yield from _ADDRESS.findall(normalize_email(text))
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from addresses_in(item)


class Mentions:
    """Of a person's addresses and ids, and of no longer address or number that contains one."""

    def __init__(self, person: Person) -> None:
        spellings = {spelling for email in person.emails for spelling in (email, quote(email))}
        patterns = [rf"(?<![\w.+%-]){re.escape(email)}(?![\w-]|\.\w)" for email in spellings]
        for contact_id in person.contact_ids:
            is_clear = len(contact_id) >= UNMISTAKABLE_ID_LENGTH
            lead = "" if is_clear else r"(?:(?<=contact )|(?<=id )|(?<=id=)|(?<=q=))"
            patterns.append(rf"{lead}(?<!\w){re.escape(contact_id)}(?!\w)")
        self._names = spellings | person.contact_ids
        self._pattern = re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)

    def blank(self, value: Any, *, alone: str = ERASED) -> Any:
        """A text or JSON value without them. A text that holds nothing else becomes `alone`."""
        if isinstance(value, dict):
            return {self.blank(key): self.blank(item, alone=alone) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.blank(item, alone=alone) for item in value]
        if not isinstance(value, str):
            return value
        return alone if self.is_only(value) else self._pattern.sub(ERASED, value)

    def is_only(self, text: str) -> bool:
        return bool(self._pattern.fullmatch(normalize_email(text)))

    def likely_in(self, rows: QuerySet[Any], fields: Collection[str]) -> QuerySet[Any]:
        """Narrows the rows down in the database, which cannot tell a mention from a longer address."""
        tests = [(f"{field}__icontains", name) for field in fields for name in self._names]
        return rows.filter(Q(*tests, _connector=Q.OR)) if tests else rows.none()

    def blank_in(self, rows: QuerySet[Any], fields: Collection[str]) -> None:
        for found in self.likely_in(rows, fields).order_by("pk").values("pk", *fields):
            key, row = found.pop("pk"), msgspec.to_builtins(found)
            if changed := {name: new for name, old in row.items() if (new := self.blank(old)) != old}:
                rows.filter(pk=key).update(**changed)


def erase(person: Person, free_text: FreeText) -> None:
    found = Mentions(person)
    for rows, fields in free_text:
        found.blank_in(rows, fields)

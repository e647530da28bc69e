"""What a source's record becomes, before HubSpot is asked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any
from uuid import UUID

from core.connections import paths
from core.connections.mappings import map_record
from core.text.emails import MAX_EMAIL_LENGTH, is_domain, normalize_email, parse_addresses
from paging.rules.digests import digest
from paging.rules.objects import CONTACTS

if TYPE_CHECKING:
    from paging.models import Source
    from portal.mentions import Mentions

MAX_KEY_LENGTH = MAX_EMAIL_LENGTH
MAX_REASON_LENGTH = 1000
NOT_KEPT = "It does not meet the source's “keep only” condition."
LEFT_OUT = "Left out"  # How the reason begins for a row that goes to HubSpot without some of its values.
ERASED = "This person was erased."
# Unlike a blank or a placeholder, it goes to HubSpot, so that its row is rejected with a reason.
_MEANT_AS_ADDRESS = re.compile(r"[^@\s]+@[^@\s.]+\.[^@\s]+")


class Rank(IntEnum):
    """Of a feed's records with one key, only those of the lowest rank are written.

    A withdrawn record was imported once and fails "keep only" now, like a cancelled registration. It updates
    its record in HubSpot, and never creates or associates one.
    """

    KEPT = 0
    WITHDRAWN = 1
    GIVES_WAY = 2
    GIVES_WAY_WITHDRAWN = 3


WITHDRAWN_RANKS = (Rank.WITHDRAWN, Rank.GIVES_WAY_WITHDRAWN)


@dataclass(frozen=True, slots=True)
class Draft:
    """A row to be. One that is skipped keeps nothing of the person."""

    record_id: str = ""
    key: str = ""
    email: str = ""
    values: dict[str, str] = field(default_factory=dict)  # Without the key.
    identity: UUID | None = None
    version: UUID | None = None
    state: str = "pending"
    reason: str = ""
    rank: int = Rank.KEPT.value

    @classmethod
    def skipped(cls, reason: str, *, record_id: str = "") -> "Draft":
        return cls(record_id=record_id, state="skipped", reason=reason)


def draft_row(source: "Source", record: Any, *, feed: UUID, was_imported: bool = False) -> Draft:
    found = paths.pick(source.record_id, record) if source.record_id else None
    record_id = str(found)[:MAX_KEY_LENGTH] if isinstance(found, str | int) else ""
    is_withdrawn = bool(source.keep) and not paths.holds(source.keep, record)
    if is_withdrawn and not was_imported:
        return Draft.skipped(NOT_KEPT, record_id=record_id)
    mapped = map_record(source.mapping_list, record)
    values = mapped.values
    email = _usable_email(values.pop("email", "")) if source.object_type == CONTACTS else ""
    key = email if source.id_property == "email" else values.pop(source.id_property, "")
    if not 0 < len(key) <= MAX_KEY_LENGTH:
        return Draft.skipped(f"It has no usable {source.id_property}.", record_id=record_id)
    if email and source.id_property != "email":
        values["email"] = email
    gives_way = bool(source.gives_way) and paths.holds(source.gives_way, record)
    rank = Rank.GIVES_WAY * gives_way + Rank.WITHDRAWN * is_withdrawn
    reason = name_left_out(mapped.problems)
    return Draft(
        record_id=record_id,
        key=key,
        email=email,
        values=values,
        identity=digest(feed, record_id, source.id_property, key),
        version=digest(values, sorted(source.blanks_only & values.keys()), *filter(None, [rank, reason])),
        reason=reason,
        rank=rank,
    )


def name_left_out(problems: Mapping[str, str], *, after: str = "") -> str:
    """A row's reason, which names each property that got no value."""
    named = [f"{LEFT_OUT} {name}: {text}" for name, text in problems.items()]
    return " ".join([after, *named]).strip()[:MAX_REASON_LENGTH]


def is_about(found: "Mentions", key: str, values: Mapping[str, str], *, is_contact: bool) -> bool:
    """Whether a row is a person's own. A registration, say, is theirs if a value is their address."""
    return found.blank(key) != key or (not is_contact and any(map(found.is_only, values.values())))


def names_to_erase(
    id_property: str, key: str, email: str, identity: UUID | None, version: UUID | None
) -> set[str]:
    """What is hashed of an erased contact's row besides the address, which may be someone else's too."""
    own_key = {f"import-key:{id_property}:{key}"} if key != email else set()
    return own_key | {f"import-row:{identity}", f"import-row:{identity}:{version}"} if identity else set()


def erasure_names(draft: Draft, id_property: str) -> set[str]:
    """The names of which any one, if it was erased, makes this an erased contact's row."""
    names = {draft.email, *names_to_erase(id_property, draft.key, draft.email, draft.identity, draft.version)}
    if normalize_email(draft.record_id) in ("", draft.email):
        names.discard(f"import-row:{draft.identity}")  # It stands for no more than the address.
    if draft.key != draft.email:
        names.add(f"import-key:{draft.key}")  # As 0.1.0 hashed it.
    return names


def _usable_email(text: str) -> str:
    addresses = parse_addresses(text)
    if len(addresses) == 1 and not is_domain(addresses[0]):
        return addresses[0]
    email = normalize_email(text)
    return email if len(email) <= MAX_EMAIL_LENGTH and _MEANT_AS_ADDRESS.fullmatch(email) else ""

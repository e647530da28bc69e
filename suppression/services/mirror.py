"""Keeps two static lists in HubSpot: the suppressed contacts, and those at the frequency cap."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import F, QuerySet

from core.db import bulk
from core.work import leases
from core.work.wake import wake
from portal import contacts
from portal.client import LONGEST_CALL, Api, HubSpot, HubSpotError, Lane, Rejected, is_connected
from suppression.models.entries import SuppressionPolicy
from suppression.models.sync import ErasedContact, MirrorList, MirrorMember
from suppression.services import mirror_contacts
from suppression.services.edits import MIRROR_TASK
from throttling import frequency

logger = logging.getLogger(__name__)

Kind = MirrorList.Kind
_Ids = QuerySet[MirrorMember, str]

TASK = MIRROR_TASK
LEASE = LONGEST_CALL + timedelta(seconds=30)
MEMBERS_PER_CALL = 250
MEMBERS_PER_TURN = 5_000
ADD_AGAIN_AFTER = timedelta(days=1)  # Someone may have removed a member in HubSpot.
COMPARE_EVERY = timedelta(hours=1)  # For what no change announces, such as a bounce that lapses.
_CONTACTS = "0-1"
_RECORD_ID = re.compile(r"[0-9]{1,18}")


class _Plan(NamedTuple):
    joining: list[str]
    leaving: list[str]
    looked_up: int


def mirrored_kinds() -> list[Kind]:
    policy = SuppressionPolicy.load()
    switches = {Kind.SUPPRESSED: policy.mirror_suppressed, Kind.CAPPED: policy.mirror_capped}
    return [kind for kind, is_on in switches.items() if is_on]


def keep_on_list(*, contact_ids: Collection[str]) -> None:
    """For an erased person, who has no entry: put them on the do-not-mail list, and never take them off."""
    MirrorMember.objects.filter(contact_id__in=contact_ids).delete()
    if Kind.SUPPRESSED in mirrored_kinds():
        bulk.insert(ErasedContact, [{"contact_id": each} for each in contact_ids], ignore_conflicts=True)
        wake(TASK)


def mirror_lists(*, now: datetime) -> None:
    """Take one turn on each list that is switched on, and ask for another if work remains."""
    if not is_connected() or not (kinds := mirrored_kinds()):
        return
    with leases.holding(TASK, lasts=LEASE) as lease:
        if lease is None:
            return
        hubspot = HubSpot(Lane.BULK)
        unfinished = [_take_turn(kind, hubspot, lease, now=now) for kind in kinds]
    if any(unfinished):
        wake(TASK)


def _take_turn(kind: Kind, hubspot: HubSpot, lease: leases.Held, *, now: datetime) -> bool:
    """Returns whether work remains."""
    mirror, _ = MirrorList.objects.get_or_create(kind=kind)
    stored = MirrorList.objects.filter(kind=kind)
    try:
        _ensure_list(mirror, hubspot)
        if kind == Kind.SUPPRESSED:
            _add_erased(mirror, hubspot, lease)
            if _is_up_to_date(mirror, now=now):
                return False
        plan = _plan_suppressed if kind == Kind.SUPPRESSED else _plan_capped
        joining, leaving, looked_up = plan(mirror, hubspot, lease, now=now)
        _add(mirror, joining, hubspot, lease, now=now)
        _remove(mirror, leaving, hubspot, lease)
    except HubSpotError as error:
        logger.warning("Could not update the list “%s”. %s", mirror, error)
        stored.update(error=str(error))
        return False
    if looked_up == mirror_contacts.ADDRESSES_PER_TURN or MEMBERS_PER_TURN in (len(joining), len(leaving)):
        stored.update(error="")
        return True
    stored.update(error="", synced_at=now, unseen_changes=F("unseen_changes") - mirror.unseen_changes)
    return stored.filter(unseen_changes__gt=0).exists()


def _is_up_to_date(mirror: MirrorList, *, now: datetime) -> bool:
    is_recent = mirror.synced_at is not None and now - mirror.synced_at < COMPARE_EVERY
    return is_recent and not mirror.unseen_changes and not mirror.error


def _ensure_list(mirror: MirrorList, hubspot: HubSpot) -> None:
    """If the list was deleted in HubSpot, it is made and filled again."""
    if mirror.list_id and _find_list(hubspot, mirror.list_id):
        return
    # By name first: an earlier attempt may have made the list and lost the answer.
    list_id = _find_list(hubspot, "object-type-id", _CONTACTS, "name", str(mirror))
    if not list_id:
        definition = {"name": str(mirror), "objectTypeId": _CONTACTS, "processingType": "MANUAL"}
        list_id = str(hubspot.post(Api.LISTS.path(), definition)["list"]["listId"])
    mirror.members.update(confirmed_at=None)
    mirror.list_id, mirror.synced_at = list_id, None
    mirror.save(update_fields=["list_id", "synced_at"])


def _find_list(hubspot: HubSpot, *segments: str) -> str:
    try:
        return str(hubspot.get(Api.LISTS.path(*segments))["list"]["listId"])
    except Rejected as rejection:
        if rejection.status != 404:
            raise
        return ""


def _plan_suppressed(mirror: MirrorList, hubspot: HubSpot, lease: leases.Held, *, now: datetime) -> _Plan:
    addresses = mirror_contacts.suppressed_to_look_up(now=now)
    mirror_contacts.look_up(addresses, hubspot, lease, now=now)
    wanted, (members, confirmed) = mirror_contacts.suppressed_ids(now=now), _members(mirror, now=now)
    joining, leaving = wanted.difference(confirmed), members.difference(wanted)
    return _Plan(list(joining[:MEMBERS_PER_TURN]), list(leaving[:MEMBERS_PER_TURN]), len(addresses))


def _plan_capped(mirror: MirrorList, hubspot: HubSpot, lease: leases.Held, *, now: datetime) -> _Plan:
    capped = frequency.capped_people(now=now)
    addresses = mirror_contacts.unknown(capped.emails, now=now)
    mirror_contacts.look_up(addresses, hubspot, lease, now=now)
    wanted = capped.contact_ids | mirror_contacts.ids_of(capped.emails)
    members, confirmed = map(set, _members(mirror, now=now))
    joining, leaving = sorted(wanted - confirmed), sorted(members - wanted)
    return _Plan(joining[:MEMBERS_PER_TURN], leaving[:MEMBERS_PER_TURN], len(addresses))


def _members(mirror: MirrorList, *, now: datetime) -> tuple[_Ids, _Ids]:
    """Those who may be on the list, and those who surely are."""
    members = mirror.members.values_list("contact_id", flat=True)
    return members, members.filter(confirmed_at__gt=now - ADD_AGAIN_AFTER)


def _add(mirror: MirrorList, ids: list[str], hubspot: HubSpot, lease: leases.Held, *, now: datetime) -> None:
    for batch in _batches(ids, lease):
        kept = set(batch) - contacts.erased(batch)
        bulk.insert(
            MirrorMember,
            [{"mirror_id": mirror.pk, "contact_id": each} for each in kept],
            ignore_conflicts=True,
        )
        _change_members(mirror, "add", batch, hubspot)
        mirror.members.filter(contact_id__in=batch).update(confirmed_at=now)


def _add_erased(mirror: MirrorList, hubspot: HubSpot, lease: leases.Held) -> None:
    for batch in _batches(list(ErasedContact.objects.values_list("pk", flat=True)), lease):
        _change_members(mirror, "add", batch, hubspot)
        ErasedContact.objects.filter(pk__in=batch).delete()


def _remove(mirror: MirrorList, ids: list[str], hubspot: HubSpot, lease: leases.Held) -> None:
    for batch in _batches(ids, lease):
        leaving = mirror.members.filter(contact_id__in=batch)
        leaving.update(confirmed_at=None)  # The call may land even if its answer is lost.
        _change_members(mirror, "remove", batch, hubspot)
        leaving.delete()


def _batches(ids: list[str], lease: leases.Held) -> Iterator[list[str]]:
    for start in range(0, len(ids), MEMBERS_PER_CALL):
        lease.renew()
        yield ids[start : start + MEMBERS_PER_CALL]


def _change_members(mirror: MirrorList, change: str, ids: Iterable[str], hubspot: HubSpot) -> None:
    # A caller of /api/gate can name any contact id, and one that HubSpot cannot read would sink the batch.
    if record_ids := [each for each in ids if _RECORD_ID.fullmatch(each)]:
        hubspot.put(Api.LISTS.path(mirror.list_id, "memberships", change), record_ids)

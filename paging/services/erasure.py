"""Takes a person out of what imports have stored. `erased` keeps them out from then on."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from uuid import uuid4

import msgspec
from django.db import transaction
from django.db.models import Count, F, Q, QuerySet
from django.db.models.functions import Lower

from core.db import bulk
from paging.models import Feed, Imported, Link, Row, Run, Source
from paging.rules.objects import CONTACTS
from paging.rules.rows import ERASED, is_about, names_to_erase
from paging.selectors import of_person
from paging.services import runs
from paging.services.files.erasure import erase_from_files
from portal import contacts
from portal.contacts import Person
from portal.mentions import Mentions

_TEXT = ["record_id", "key", "reason", "values", "record"]
_STORED_WITHIN = timedelta(minutes=2)  # From a row's `read_at` to its commit.


@transaction.atomic
def erase(*, person: Person, now: datetime) -> None:
    """Rows stay, nameless, so that their runs still add up."""
    # Every row is searched, which must not hold up imports. Under the locks, only the newest are again.
    found, is_new = Mentions(Person(emails=person.emails)), Q(read_at__gte=now - _STORED_WITHIN)
    likely = list(found.likely_in(Row.objects.exclude(is_new), _TEXT).values_list("pk", flat=True))
    # Until the hashes are committed, no run may start or store a page.
    runs.lock_starts(*Source.objects.order_by("pk"))
    list(Run.objects.filter(finished_at=None).order_by("pk").select_for_update(no_key=True).values("pk"))
    _forget_rows(person)
    _blank_rows(found, Row.objects.filter(is_new | Q(pk__any=likely)))
    Imported.objects.alias(folded=Lower("key")).filter(folded__in=person.emails).delete()
    Link.objects.filter(object_type=CONTACTS, object_id__in=person.contact_ids).delete()
    _end_feeds(Mentions(person), now=now)
    erase_from_files(Mentions(person))


def forget_written(*, run: Run, hubspot_ids: Iterable[str]) -> None:
    """A row under an address that was not erased can still turn out to be about an erased record."""
    if run.feed.object_type == CONTACTS and (gone := frozenset(contacts.erased(hubspot_ids))):
        # The caller saves its locked run, which would undo the counts that are moved here.
        rejected = run.rows.filter(hubspot_id__in=gone, state=Row.State.REJECTED).count()
        run.rejected, run.skipped = run.rejected - rejected, run.skipped + rejected
        _forget_rows(Person(gone))


def _forget_rows(person: Person) -> None:
    rows = Row.objects.filter(of_person(person), run__feed__object_type=CONTACTS)
    imported = Imported.objects.filter(of_person(person), feed__object_type=CONTACTS)
    columns = ("key", "email", "identity", "version")
    known_as = [
        *rows.values_list("run__feed__source__id_property", *columns),
        *imported.values_list("feed__source__id_property", *columns),
    ]
    contacts.keep_out(name for each in known_as for name in names_to_erase(*each))
    _make_nameless(rows)
    imported.delete()


def _make_nameless(rows: QuerySet[Row]) -> None:
    unwritten = rows.filter(state__in=[Row.State.PENDING, Row.State.REJECTED])
    for run_id, state, count in unwritten.values_list("run", "state").annotate(Count("pk")):
        rejected = count if state == Row.State.REJECTED else 0
        Run.objects.filter(pk=run_id).update(skipped=F("skipped") + count, rejected=F("rejected") - rejected)
    unwritten.update(state=Row.State.SKIPPED)
    blank = dict.fromkeys(["record_id", "key", "email", "hubspot_id", "record"], "")
    rows.update(**blank, values={}, identity=None, version=None, reason=ERASED)


def _blank_rows(found: Mentions, rows: QuerySet[Row]) -> None:
    """As `erased.draft_rows` would have stored them."""
    theirs, others = [], []
    for row in found.likely_in(rows, _TEXT).values("id", *_TEXT, kind=F("run__feed__object_type")):
        if is_about(found, row["key"], row["values"], is_contact=row.pop("kind") == CONTACTS):
            theirs.append(row["id"])
            continue
        record = row["record"] and msgspec.json.decode(row["record"])
        blanked = found.blank(row | {"record": record}, alone="")
        blanked["values"] = {name: value for name, value in blanked["values"].items() if value}
        blanked["record"] = row["record"] and msgspec.json.encode(blanked["record"]).decode()
        others.append(blanked)
    _make_nameless(Row.objects.filter(pk__any=theirs))
    bulk.update(Row, others)


def _end_feeds(found: Mentions, *, now: datetime) -> None:
    """Those whose variables name the person. The fingerprint goes too: a guessed address would match it."""
    for feed in found.likely_in(Feed.objects.all(), ["variables"]):
        if (blanked := found.blank(feed.variables)) != feed.variables:
            Feed.objects.filter(pk=feed.pk).update(variables=blanked, fingerprint=uuid4())
            for run in feed.runs.filter(finished_at=None):
                runs.cancel(run=run, now=now)
    found.blank_in(Source.objects.all(), ["variables"])
    # A run that is still reading needs its position, and drops it when it ends.
    found.blank_in(Run.objects.exclude(finished_at=None), ["cursor"])
    found.blank_in(Run.objects.all(), ["error", "read_problem", "write_problem"])

from datetime import datetime, timedelta

from django.db import models
from django.utils import timezone

from core.fields import SpanField
from core.models import Singleton
from throttling.suppression.rules import Origin, Reason

# Byte order: the fastest index to fill, and one that also serves a search by prefix.
_BYTE_ORDER = "C"


class SuppressionPolicy(Singleton):
    bounce_period = SpanField(
        "a hard bounce suppresses for",
        default=timedelta(days=30),
        least=timedelta(days=1),
        help_text="Counted from the bounce. A change also applies to the bounces already on the list.",
    )
    mirror_suppressed = models.BooleanField(
        "keep a HubSpot list of suppressed contacts",
        default=False,
        help_text="Add that list to the suppression lists of workflows that have no gate.",
    )
    mirror_capped = models.BooleanField(
        "keep a HubSpot list of contacts at the frequency cap",
        default=False,
        help_text="Branch on that list. As a workflow's suppression list it would unenroll them.",
    )

    class Meta:
        verbose_name = verbose_name_plural = "suppression rules"


class SuppressionImport(models.Model):
    """One file. Its entries are its own, so that undoing it lifts nothing that another source says."""

    class State(models.TextChoices):
        READING = "reading", "Reading the file"
        PREVIEW = "preview", "Waiting for your go-ahead"
        IMPORTING = "importing", "Importing"
        DONE = "done", "Imported"
        UNDOING = "undoing", "Undoing"
        UNDONE = "undone", "Undone"
        REFUSED = "refused", "Could not be read"
        DISCARDED = "discarded", "Discarded"

    BUSY = (State.READING, State.IMPORTING, State.UNDOING)

    name = models.TextField("file")
    uploaded_by = models.TextField()
    uploaded_at = models.DateTimeField("uploaded", default=timezone.now)
    state = models.TextField(choices=State, default=State.READING)
    started_at = models.DateTimeField("imported", null=True)
    explanation = models.TextField(blank=True)  # How the file was read, or why it could not be.
    rows = models.PositiveIntegerField(default=0)
    unflagged_rows = models.PositiveIntegerField(default=0)
    bad_rows = models.PositiveIntegerField(default=0)
    problems = models.JSONField(default=list)  # [line, message] for the first bad rows.
    found = models.JSONField(default=dict)  # How many addresses for each reason.
    domains = models.PositiveIntegerField(default=0)
    already_suppressed = models.PositiveIntegerField(default=0)
    written = models.PositiveIntegerField(default=0)

    class Meta:
        verbose_name = "suppression file"
        default_permissions = ("view",)

    def __str__(self) -> str:
        return self.name

    @property
    def total(self) -> int:
        return sum(self.found.values())


class SuppressionUpload(models.Model):
    """A file on its way to a worker, which may be on another machine. Deleted once it is read."""

    list_import = models.OneToOneField(SuppressionImport, models.CASCADE, primary_key=True)
    packed_content = models.BinaryField()
    options = models.JSONField()
    attempts = models.PositiveSmallIntegerField(default=0)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.list_import)


class StagedAddresses(models.Model):
    """Part of what an import's preview promised. The transaction that writes it deletes it."""

    list_import = models.ForeignKey(SuppressionImport, models.CASCADE, related_name="staged")
    reason = models.TextField(choices=Reason)
    addresses = models.TextField()  # One on each line.

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Part {self.pk} of {self.list_import}"


class EntryQuerySet(models.QuerySet["SuppressionEntry"]):
    def in_force(self, now: datetime) -> "EntryQuerySet":
        return self.filter(models.Q(expires_at=None) | models.Q(expires_at__gt=now), lifted_at=None)

    def ended(self, now: datetime) -> "EntryQuerySet":
        return self.filter(models.Q(expires_at__lte=now) | models.Q(lifted_at__lte=now))


class SuppressionEntry(models.Model):
    """One source's one reason not to mail an address. It is suppressed while any entry is in force."""

    address = models.TextField("address or domain", db_collation=_BYTE_ORDER)
    reason = models.TextField(choices=Reason)
    origin = models.TextField("source", choices=Origin)
    subscription_id = models.TextField("subscription type", blank=True)  # Blank: all email.
    # No constraint: checking it row by row would add a third to the time that an import takes.
    list_import = models.ForeignKey(
        SuppressionImport,
        models.DO_NOTHING,
        null=True,
        db_constraint=False,
        db_index=False,
        related_name="entries",
        verbose_name="file",
    )
    note = models.TextField(blank=True)
    started_at = models.DateTimeField("since")
    expires_at = models.DateTimeField("until", null=True)
    lifted_at = models.DateTimeField("lifted", null=True)

    objects = EntryQuerySet.as_manager()

    class Meta:
        verbose_name = "suppression"
        verbose_name_plural = "suppression list"
        default_permissions = ("view",)
        constraints = [
            models.UniqueConstraint(
                fields=["address", "reason", "subscription_id"],
                condition=models.Q(origin=Origin.HUBSPOT),
                name="suppression_synced_once",
            )
        ]
        indexes = [
            models.Index(fields=["address"], name="suppression_address"),
            models.Index(fields=["list_import", "id"], name="suppression_import"),
            models.Index(
                fields=["started_at"], condition=models.Q(origin=Origin.HUBSPOT), name="suppression_synced"
            ),
        ]

    def __str__(self) -> str:
        return self.address

    def is_in_force(self, now: datetime) -> bool:
        return self.lifted_at is None and (self.expires_at is None or self.expires_at > now)


class Resubscription(models.Model):
    """An address's latest subscribing. HubSpot lists newest first, so its unsubscribe may be yet to come."""

    address = models.TextField(db_collation=_BYTE_ORDER)
    subscription_id = models.TextField(blank=True)
    by_recipient = models.BooleanField()
    subscribed_at = models.DateTimeField()

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["address", "subscription_id", "by_recipient"], name="resubscription_once"
            )
        ]

    def __str__(self) -> str:
        return self.address


class FeedCursor(models.Model):
    """How far one of HubSpot's feeds has been read. A window is read from its end back to its start."""

    feed = models.TextField(primary_key=True)
    synced_until = models.DateTimeField(null=True)  # Null until the whole history has been read.
    swept_at = models.DateTimeField(null=True)
    window_start = models.DateTimeField(null=True)
    window_end = models.DateTimeField(null=True)
    read_back_to = models.DateTimeField(null=True)
    rests_until = models.DateTimeField(null=True)
    error = models.TextField(blank=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.feed


class MergedAddress(models.Model):
    """An address of one of the records that were merged into a contact. Its entries cover the contact."""

    contact_id = models.TextField()
    address = models.TextField(db_collation=_BYTE_ORDER)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["contact_id", "address"], name="merged_address_once")]
        indexes = [models.Index(fields=["address"], name="merged_address")]

    def __str__(self) -> str:
        return self.address


class UnreadMerge(models.Model):
    """A merged contact whose addresses are still to be read from HubSpot: a merge event carries none."""

    contact_id = models.TextField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.contact_id


class MirrorList(models.Model):
    """A static list in HubSpot that Spillway fills."""

    class Kind(models.TextChoices):
        SUPPRESSED = "suppressed", "Spillway: do not mail"
        CAPPED = "capped", "Spillway: at the frequency cap"

    kind = models.TextField(primary_key=True, choices=Kind)
    list_id = models.TextField(blank=True)
    synced_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.get_kind_display()


class MirrorMember(models.Model):
    """A contact who may be on a list. Stored before HubSpot is asked, so that none is left there for good."""

    mirror = models.ForeignKey(MirrorList, models.CASCADE, related_name="members", db_index=False)
    contact_id = models.TextField()
    confirmed_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["mirror", "contact_id"], name="mirror_member_once")]

    def __str__(self) -> str:
        return self.contact_id


class MirroredAddress(models.Model):
    """Which contact, if any, has a suppressed address: a list's members are ids."""

    address = models.TextField(db_collation=_BYTE_ORDER)
    contact_id = models.TextField(blank=True)
    checked_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["address"], name="mirrored_address_once")]
        indexes = [models.Index(fields=["contact_id"], name="mirrored_contact")]

    def __str__(self) -> str:
        return self.address

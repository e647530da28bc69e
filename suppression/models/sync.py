"""How far the exchange with HubSpot has come: its merges, and the lists that Spillway fills."""

from django.db import models

from suppression.models.entries import BYTE_ORDER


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
    # A count and not a flag, so that a change made during a comparison is not cleared with the earlier ones.
    unseen_changes = models.PositiveIntegerField(default=0)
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


class ErasedContact(models.Model):
    """The id of an erased person, kept only until HubSpot has put them on the do-not-mail list."""

    contact_id = models.TextField(primary_key=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.contact_id


class MirroredAddress(models.Model):
    """A contact that a suppressed address or domain covers, as a list's members are ids. Blank: nobody."""

    address = models.TextField(db_collation=BYTE_ORDER)
    contact_id = models.TextField(blank=True)
    checked_at = models.DateTimeField(db_index=True)
    rejection = models.TextField(blank=True, db_default="")  # Why HubSpot would not look it up.

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["address", "contact_id"], name="mirrored_address_once")
        ]
        indexes = [
            models.Index(fields=["contact_id"], name="mirrored_contact"),
            models.Index(fields=["checked_at"], condition=~models.Q(rejection=""), name="mirrored_rejected"),
        ]

    def __str__(self) -> str:
        return self.address

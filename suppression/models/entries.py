from datetime import datetime, timedelta

from django.db import models

from core.configuration.fields import SpanField
from core.models import Singleton
from suppression.models.files import SuppressionImport
from suppression.models.subscriptions import SubscriptionType
from suppression.rules.reasons import Origin, SuppressionReason

# Byte order: the fastest index to fill, and one that also serves a search by prefix.
BYTE_ORDER = "C"
_UNDELIVERABLE = models.Q(reason__in=[SuppressionReason.FAILED_VERIFICATION, SuppressionReason.HARD_BOUNCE])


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
        help_text="Add that list to the suppression lists of workflows that have no gate. "
        "Turned off, the list stays as it is.",
    )
    mirror_capped = models.BooleanField(
        "keep a HubSpot list of contacts at the frequency cap",
        default=False,
        help_text="Branch on that list. As a workflow's suppression list it would unenroll them. "
        "Turned off, the list stays as it is.",
    )

    class Meta:
        verbose_name = verbose_name_plural = "suppression rules"


def in_force_at(now: datetime | models.Func) -> models.Q:
    return models.Q(models.Q(expires_at=None) | models.Q(expires_at__gt=now), lifted_at=None)


class EntryQuerySet(models.QuerySet["SuppressionEntry"]):
    def in_force(self, now: datetime) -> "EntryQuerySet":
        return self.filter(in_force_at(now))

    def undeliverable(self, now: datetime) -> "EntryQuerySet":
        return self.in_force(now).filter(_UNDELIVERABLE)

    def ended(self, now: datetime) -> "EntryQuerySet":
        return self.filter(models.Q(expires_at__lte=now) | models.Q(lifted_at__lte=now))

    def with_type_names(self) -> "EntryQuerySet":
        named = SubscriptionType.objects.filter(pk=models.OuterRef("subscription_id"))
        return self.annotate(type_name=models.Subquery(named.values("name")))


class SuppressionEntry(models.Model):
    """One source's one reason not to mail an address. It is suppressed while any entry is in force."""

    address = models.TextField("address or domain", db_collation=BYTE_ORDER)
    reason = models.TextField(choices=SuppressionReason)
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
    # How often HubSpot reported it again. Unlike `started_at`, a preview can group its rows by this.
    renewals = models.IntegerField(db_default=0)

    objects = EntryQuerySet.as_manager()

    class Meta:
        verbose_name = "suppression"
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
            models.Index(fields=["address"], condition=_UNDELIVERABLE, name="suppression_undeliverable"),
            models.Index(fields=["list_import", "id"], name="suppression_import"),
            models.Index(
                fields=["started_at"], condition=models.Q(origin=Origin.HUBSPOT), name="suppression_synced"
            ),
        ]

    def __str__(self) -> str:
        return self.address

    @property
    def origin_in_words(self) -> str:
        """It names the subscription type if it was read `with_type_names`."""
        if not self.subscription_id:
            return self.get_origin_display()
        return f"HubSpot, subscription {getattr(self, 'type_name', None) or self.subscription_id}"

    def ended_at(self, now: datetime) -> datetime | None:
        """None while it is in force."""
        return self.lifted_at or (self.expires_at if self.expires_at and self.expires_at <= now else None)


class Resubscription(models.Model):
    """An address's latest subscribing. HubSpot lists newest first, so its unsubscribe may be yet to come."""

    address = models.TextField(db_collation=BYTE_ORDER)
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


class MergedAddress(models.Model):
    """An address of one of the records that were merged into a contact. Its entries cover the contact."""

    contact_id = models.TextField()
    address = models.TextField(db_collation=BYTE_ORDER)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["contact_id", "address"], name="merged_address_once")]
        indexes = [models.Index(fields=["address"], name="merged_address")]

    def __str__(self) -> str:
        return self.address

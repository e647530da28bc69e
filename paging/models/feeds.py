"""What is remembered from one run to the next."""

from django.db import models

from paging.models.sources import Source


class Feed(models.Model):
    """A source with one set of variables, such as one event's registrants."""

    source = models.ForeignKey(Source, models.CASCADE, related_name="feeds")
    variables = models.JSONField()
    object_type = models.TextField()
    fingerprint = models.UUIDField(unique=True)  # Of the three above.
    name = models.TextField(blank=True)  # Of the event, if it was picked from a list.
    watermark = models.DateTimeField("read up to", null=True)
    signature = models.UUIDField(null=True)  # The source's, for which the watermark holds.

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.source} ({self.label})" if self.variables else str(self.source)

    @property
    def label(self) -> str:
        return self.name or self.variables_text

    @property
    def variables_text(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.variables.items())


class Imported(models.Model):
    """The last version of a source's record that HubSpot accepted."""

    id = models.BigIntegerField(primary_key=True)  # The row's, so it rises from run to run.
    feed = models.ForeignKey(Feed, models.CASCADE, db_index=False, related_name="imported")
    identity = models.UUIDField(unique=True)
    version = models.UUIDField()
    key = models.TextField()
    email = models.TextField(blank=True)
    hubspot_id = models.TextField()
    rank = models.PositiveSmallIntegerField(db_default=0)  # A `Rank`.

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(fields=["feed", "id"], name="imported_in_order"),
            models.Index(fields=["email"], name="imported_email"),
            models.Index(fields=["hubspot_id"], name="imported_hubspot_id"),
        ]

    def __str__(self) -> str:
        return self.key


class Link(models.Model):
    """A HubSpot record, such as an event, with which all of a feed's records are associated."""

    feed = models.ForeignKey(Feed, models.CASCADE, db_index=False, related_name="links")
    object_type = models.TextField()
    object_id = models.TextField()
    asked_at = models.DateTimeField()
    linked_up_to = models.BigIntegerField(default=0)  # An `Imported` id.

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["feed", "object_type", "object_id"], name="link_once")]

    def __str__(self) -> str:
        return f"{self.object_type} record {self.object_id}"

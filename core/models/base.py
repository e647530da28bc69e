from typing import Self

from auditlog.context import disable_auditlog
from django.db import models
from django.utils import timezone


class Singleton(models.Model):
    """Account-wide settings: one row, which holds the defaults until someone edits it."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1, editable=False)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return str(self._meta.verbose_name).capitalize()

    @classmethod
    def load(cls) -> Self:
        with disable_auditlog():  # Whoever happens to read the defaults first has changed nothing.
            return cls._default_manager.get_or_create(pk=1)[0]


class LeasedWork(models.Model):
    """A row that a worker claims when due (see `core.work.leases`). Index `due_at` where it is not null."""

    due_at = models.DateTimeField(null=True, blank=True, editable=False)
    lease_token = models.UUIDField(null=True, blank=True, editable=False)

    class Meta:
        abstract = True


class Lease(models.Model):
    name = models.TextField()
    slot = models.PositiveIntegerField()
    token = models.UUIDField()
    expires_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["name", "slot"], name="one_holder_per_slot")]
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.name} #{self.slot}"


class Heartbeat(models.Model):
    """When something last showed a sign of life."""

    name = models.TextField(primary_key=True)
    seen_at = models.DateTimeField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name

    @classmethod
    def touch(cls, name: str) -> None:
        beat = cls(name=name, seen_at=timezone.now())
        Heartbeat.objects.bulk_create(
            [beat], update_conflicts=True, unique_fields=["name"], update_fields=["seen_at"]
        )

from django.db import models
from django.utils import timezone


class AlertQuerySet(models.QuerySet["Alert"]):
    def open(self) -> "AlertQuerySet":
        return self.filter(cleared_at=None)

    def clear(self) -> int:
        return self.open().update(cleared_at=timezone.now())


class Alert(models.Model):
    """Something a person should know. See `core.alerts.kinds`."""

    kind = models.TextField()
    subject = models.TextField(blank=True)
    level = models.TextField(default="warning")
    title = models.TextField()
    detail = models.TextField(blank=True)
    link = models.TextField(blank=True)
    raised_at = models.DateTimeField("raised")
    cleared_at = models.DateTimeField("cleared", null=True, blank=True)
    due_at = models.DateTimeField(null=True, blank=True, editable=False)  # For delivery.
    slack_sent_at = models.DateTimeField("sent to Slack", null=True, blank=True)
    email_sent_at = models.DateTimeField("sent by email", null=True, blank=True)
    failures = models.PositiveIntegerField("failed deliveries", default=0)
    error = models.TextField("delivery problem", blank=True)

    objects = AlertQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["kind", "subject"], condition=models.Q(cleared_at=None), name="one_open_alert"
            )
        ]
        indexes = [
            models.Index(fields=["due_at"], condition=models.Q(due_at__isnull=False), name="alert_due")
        ]
        # These two guard named actions on every model; Django needs some model to hang them on.
        permissions = [
            ("operate", "Can pause, release, discard, replay and run"),
            ("administer", "Can set up the installation and erase people"),
        ]

    def __str__(self) -> str:
        return self.title

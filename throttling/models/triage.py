from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.urls import reverse


class Triage(models.Model):
    """A person's decision about held contacts. The preview fixes exactly which ones it covers."""

    class Action(models.TextChoices):
        RELEASE = "release"
        DISCARD = "discard"

    class State(models.TextChoices):
        PREVIEW = "preview", "Not started"
        RUNNING = "running"
        STOPPING = "stopping"
        STOPPED = "stopped"
        DONE = "done"

    LIVE = (State.RUNNING, State.STOPPING)
    LONG_FIELDS = ("arrival_ids", "were_quarantined")

    action = models.TextField(choices=Action)
    scope = models.TextField("contacts")  # The group, in words.
    state = models.TextField(choices=State, default=State.PREVIEW)
    arrival_ids = ArrayField(models.BigIntegerField(), default=list)
    were_quarantined = ArrayField(models.BooleanField(), default=list)  # Each of those, when previewed.
    total = models.PositiveIntegerField("previewed")
    position = models.PositiveIntegerField(default=0)  # How far into `arrival_ids` the work has got.
    final_counts = models.JSONField(
        default=dict
    )  # Its figures, stored when it ends so that they never change.
    cleared_through = models.BigIntegerField(default=0)  # The latest incident when it was previewed.
    created_at = models.DateTimeField("previewed at")
    started_by = models.TextField(blank=True)
    reason = models.TextField(blank=True)
    finished_at = models.DateTimeField("finished", null=True, blank=True)

    class Meta:
        verbose_name = "triage action"

    def __str__(self) -> str:
        return f"{self.total:,} held contact{'' if self.total == 1 else 's'}"

    def get_absolute_url(self) -> str:
        return reverse("admin:throttling_triage_change", args=[self.pk])

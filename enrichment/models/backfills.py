from django.db import models
from django.urls import reverse


class Backfill(models.Model):
    """Asks for every member of a HubSpot list, a page at a time."""

    class Stage(models.TextChoices):
        DRAFT = "draft", "Not started"
        READING = "reading", "Reading the list"
        READ = "read"
        STOPPED = "stopped"
        FAILED = "failed"

    vendor = models.ForeignKey("Vendor", models.CASCADE, related_name="backfills")
    list_id = models.TextField("list id")
    list_name = models.TextField("list")
    size = models.PositiveIntegerField("contacts in the list")
    stage = models.TextField(choices=Stage, default=Stage.DRAFT)
    cursor = models.TextField(blank=True)
    members_read = models.PositiveIntegerField("contacts read", default=0)
    jobs_created = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)
    created_at = models.DateTimeField("created")

    def __str__(self) -> str:
        return self.list_name

    def get_absolute_url(self) -> str:
        return reverse("admin:enrichment_backfill_change", args=[self.pk])

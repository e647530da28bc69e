from django.db import models


class Usage(models.Model):
    """One vendor's counts for a quarter of an hour, a span that fits the day of every time zone."""

    vendor = models.ForeignKey("Vendor", models.CASCADE, related_name="usage", db_index=False)
    period = models.DateTimeField()
    credits = models.IntegerField(default=0)
    calls = models.IntegerField(default=0)
    rate_limited = models.IntegerField(default=0)
    timeouts = models.IntegerField(default=0)
    duplicates = models.IntegerField(default=0)
    matches = models.IntegerField(default=0)
    misses = models.IntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["vendor", "period"], name="one_usage_per_period")]
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.vendor_id} at {self.period}"

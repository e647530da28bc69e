from django.db import models


class CountedCall(models.Model):
    """A call that counts against an hourly or daily allowance."""

    account = models.UUIDField()  # Sources that sign in as one client share its allowance.
    made_at = models.DateTimeField()

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["account", "made_at"], name="counted_call_in_order")]

    def __str__(self) -> str:
        return f"Call at {self.made_at}"

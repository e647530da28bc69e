from datetime import datetime
from typing import Any

from auditlog.registry import auditlog
from axes.signals import user_locked_out
from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import User
from django.db.models.signals import post_migrate, pre_save
from django.dispatch import receiver

from console import merges
from console.roles import sync_groups
from core import audit
from enrichment.models import Vendor
from paging.models import Source
from portal.contacts import merge_found

CREDENTIALS = {"secret": "New API key", "headers": "New headers"}

post_migrate.connect(sync_groups, sender=apps.get_app_config("console"))

auditlog.register(User, include_fields=["username", "first_name", "last_name", "is_active"])


@receiver(pre_save, sender=User)
def log_new_password(instance: User, **_: Any) -> None:
    if instance.pk and instance._password is not None:  # type: ignore[attr-defined]
        audit.record(instance, "New password")


@receiver(pre_save, sender=Vendor)
@receiver(pre_save, sender=Source)
def log_new_credentials(instance: Vendor | Source, update_fields: frozenset[str] | None, **_: Any) -> None:
    """Their values are kept out of the log, so replacing one would otherwise leave no trace."""
    for stored in type(instance).objects.filter(pk=instance.pk).values(*CREDENTIALS):
        for name in CREDENTIALS.keys() & (update_fields or CREDENTIALS):
            if stored[name] != getattr(instance, name):
                audit.record(instance, CREDENTIALS[name])


@receiver(user_locked_out)
def log_lockout(request: Any, username: str, **_: Any) -> None:
    # The signal comes again with every later attempt. Those are not worth an entry each.
    is_first = getattr(request, "axes_failures_since_start", 0) == settings.AXES_FAILURE_LIMIT
    if is_first and (user := User.objects.filter(username=username).first()):
        audit.record(user, "Locked out", reason="Too many failed logins")


@receiver(merge_found)
def follow_merge(old_ids: list[str], new_id: str, now: datetime, **_: Any) -> None:
    merges.merge(old_ids=old_ids, new_id=new_id, now=now)

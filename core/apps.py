from django.apps import AppConfig
from django.db.models import Field
from django.db.models.signals import pre_save
from django.utils.module_loading import autodiscover_modules

from core.db.lookups import AnyOf


class CoreConfig(AppConfig):
    name = "core"
    verbose_name = "Settings"

    def ready(self) -> None:
        from core import audit

        Field.register_lookup(AnyOf)
        autodiscover_modules("alerts", "tasks")  # Every process must know each task's queue.
        pre_save.connect(audit.add_reason, sender="auditlog.LogEntry")

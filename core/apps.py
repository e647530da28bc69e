from django.apps import AppConfig
from django.db.models.signals import pre_save


class CoreConfig(AppConfig):
    name = "core"
    verbose_name = "Settings"

    def ready(self) -> None:
        from core import audit

        pre_save.connect(audit.add_reason, sender="auditlog.LogEntry")

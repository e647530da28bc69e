from django.apps import AppConfig


class SuppressionConfig(AppConfig):
    name = "suppression"
    verbose_name = "Sending"

    def ready(self) -> None:
        from auditlog.registry import auditlog

        auditlog.register(self.get_model("SuppressionPolicy"))

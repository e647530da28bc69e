from django.apps import AppConfig


class PortalConfig(AppConfig):
    name = "portal"
    verbose_name = "Settings"

    def ready(self) -> None:
        from auditlog.registry import auditlog

        auditlog.register(self.get_model("Account"), include_fields=["api_limit", "retention"])

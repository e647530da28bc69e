from core import features


class PortalConfig(features.FeatureConfig):
    name = "portal"
    verbose_name = "Settings"
    operators_may_change = False

    def ready(self) -> None:
        from auditlog.registry import auditlog

        auditlog.register(self.get_model("Account"), include_fields=["api_limit", "retention"])

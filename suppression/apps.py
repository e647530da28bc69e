from core import features


class SuppressionConfig(features.FeatureConfig):
    name = "suppression"
    verbose_name = "Sending"

    def ready(self) -> None:
        from auditlog.registry import auditlog

        auditlog.register(self.get_model("SuppressionPolicy"))

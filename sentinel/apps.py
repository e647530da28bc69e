from core import features


class SentinelConfig(features.FeatureConfig):
    name = "sentinel"
    verbose_name = "Workflows"

    def ready(self) -> None:
        from auditlog.registry import auditlog

        auditlog.register(self.get_model("WatchedWorkflow"), include_fields=["threshold", "on_breach"])
        auditlog.register(self.get_model("Campaign"))
        auditlog.register(
            self.get_model("SentinelPolicy"), exclude_fields=["polled_at", "sync_failing_since"]
        )

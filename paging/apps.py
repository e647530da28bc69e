from core import features


class PagingConfig(features.FeatureConfig):
    name = "paging"
    verbose_name = "Imports"

    def ready(self) -> None:
        from auditlog.registry import auditlog

        # Headers can hold a second key.
        unlogged = ["secret", "headers", "next_run_at", "periodic_task", "feeds", "files", "mappings"]
        auditlog.register(self.get_model("Source"), exclude_fields=unlogged)
        auditlog.register(self.get_model("SourceMapping"))

from throttling.models.suppression import SuppressionEntry, SuppressionImport, SuppressionPolicy

__all__ = ["SuppressionEntry", "SuppressionImport", "SuppressionPolicy"]

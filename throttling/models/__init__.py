from throttling.models.suppression import SuppressionEntry, SuppressionPolicy
from throttling.models.suppression_files import SuppressionImport
from throttling.models.suppression_sync import FeedCursor

__all__ = ["FeedCursor", "SuppressionEntry", "SuppressionImport", "SuppressionPolicy"]

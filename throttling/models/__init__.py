from throttling.models.arrivals import Arrival, HubSpotSend
from throttling.models.counters import Odometer, Reading, SendCounter
from throttling.models.gates import Gate, SendingPolicy
from throttling.models.suppression import SuppressionEntry, SuppressionPolicy
from throttling.models.suppression_files import SuppressionImport
from throttling.models.suppression_sync import FeedCursor
from throttling.models.triage import Triage

__all__ = [
    "Arrival",
    "FeedCursor",
    "Gate",
    "HubSpotSend",
    "Odometer",
    "Reading",
    "SendCounter",
    "SendingPolicy",
    "SuppressionEntry",
    "SuppressionImport",
    "SuppressionPolicy",
    "Triage",
]

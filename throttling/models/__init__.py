from throttling.models.arrivals import Arrival, HubSpotSend
from throttling.models.counters import Odometer, Reading, SendCounter
from throttling.models.gates import Gate, SendingPolicy
from throttling.models.triage import Triage

__all__ = [
    "Arrival",
    "Gate",
    "HubSpotSend",
    "Odometer",
    "Reading",
    "SendCounter",
    "SendingPolicy",
    "Triage",
]

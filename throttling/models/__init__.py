from throttling.models.arrivals import Arrival, HubSpotSend
from throttling.models.counters import GateTotal, PastTotal, SendCounter
from throttling.models.gates import Gate, SendingPolicy
from throttling.models.triage import Triage

__all__ = [
    "Arrival",
    "Gate",
    "GateTotal",
    "HubSpotSend",
    "PastTotal",
    "SendCounter",
    "SendingPolicy",
    "Triage",
]

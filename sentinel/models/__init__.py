from sentinel.models.incidents import Incident, IncidentEvent, TurnOff
from sentinel.models.meters import Meter, MinuteCount, PolledRise, Tick
from sentinel.models.workflows import Campaign, Finding, SentinelPolicy, WatchedWorkflow

__all__ = [
    "Campaign",
    "Finding",
    "Incident",
    "IncidentEvent",
    "Meter",
    "MinuteCount",
    "PolledRise",
    "SentinelPolicy",
    "Tick",
    "TurnOff",
    "WatchedWorkflow",
]

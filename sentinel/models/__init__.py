from sentinel.models.counts import MinuteCount, PastCount, PolledRise, RunningCount
from sentinel.models.incidents import Incident, IncidentEvent, TurnOff
from sentinel.models.workflows import Campaign, Finding, SentinelPolicy, WatchedWorkflow

__all__ = [
    "Campaign",
    "Finding",
    "Incident",
    "IncidentEvent",
    "MinuteCount",
    "PastCount",
    "PolledRise",
    "RunningCount",
    "SentinelPolicy",
    "TurnOff",
    "WatchedWorkflow",
]

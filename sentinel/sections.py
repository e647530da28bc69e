from core.configuration.sections import Section
from sentinel.models import SentinelPolicy, WatchedWorkflow

SECTIONS = [
    Section(
        name="account",
        model=SentinelPolicy,
        fields=["threshold", "on_breach", "poll_interval", "unknown_after", "property_changes"],
    ),
    Section(name="workflow", model=WatchedWorkflow, key="id", fields=["id", "threshold", "on_breach"]),
]

from throttling.admin import arrivals, counters, gates, triage

__all__ = ["arrivals", "counters", "gates", "triage"]

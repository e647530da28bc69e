from throttling.admin import arrivals, counters, gates, suppression, suppression_files, triage

__all__ = ["arrivals", "counters", "gates", "suppression", "suppression_files", "triage"]

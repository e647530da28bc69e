from enrichment.admin import backfills, jobs, vendors

__all__ = ["backfills", "jobs", "vendors"]

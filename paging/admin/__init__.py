from paging.admin import rows, runs, sources

__all__ = ["rows", "runs", "sources"]

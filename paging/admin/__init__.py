from paging.admin import files, rows, runs, sources

__all__ = ["files", "rows", "runs", "sources"]

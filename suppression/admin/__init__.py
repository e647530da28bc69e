from suppression.admin import entries, files

__all__ = ["entries", "files"]

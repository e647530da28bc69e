from throttling.admin import suppression, suppression_files

__all__ = ["suppression", "suppression_files"]

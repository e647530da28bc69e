from throttling.admin import suppression

__all__ = ["suppression"]

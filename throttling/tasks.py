from throttling.suppression import tasks as suppression_tasks

__all__ = ["suppression_tasks"]

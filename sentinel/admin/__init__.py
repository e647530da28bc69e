from sentinel.admin import findings, incidents, policy, workflows

__all__ = ["findings", "incidents", "policy", "workflows"]

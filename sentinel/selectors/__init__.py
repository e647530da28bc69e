from sentinel.selectors.holding import holding_incidents, workflows_turned_off

__all__ = ["holding_incidents", "workflows_turned_off"]

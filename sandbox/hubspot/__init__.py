from sandbox.hubspot.portal import HubSpot
from sandbox.hubspot.steps import custom_code, delay, enrich, gate, run_import, send_email

__all__ = ["HubSpot", "custom_code", "delay", "enrich", "gate", "run_import", "send_email"]

"""Each scenario arranges the sandbox, sends work, and reads the outcome from the sandbox's logs."""

from console.rehearsal.scenarios.base import Scenario, Showpiece
from console.rehearsal.scenarios.events import EventImport
from console.rehearsal.scenarios.leads import KeylessLeads, LeadBurst
from console.rehearsal.scenarios.sending import BlowOut, PacedCampaign

__all__ = ["BlowOut", "EventImport", "KeylessLeads", "LeadBurst", "PacedCampaign", "Scenario", "Showpiece"]

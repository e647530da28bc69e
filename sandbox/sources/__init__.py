from sandbox.sources.cvent import Cvent
from sandbox.sources.events_api import EventsApi
from sandbox.sources.presets import Airtable, Eventbrite, Zoom

__all__ = ["Airtable", "Cvent", "Eventbrite", "EventsApi", "Zoom"]

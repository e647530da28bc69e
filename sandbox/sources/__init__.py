from sandbox.sources.events_api import EventsApi
from sandbox.sources.presets import Airtable, Eventbrite, Zoom

__all__ = ["Airtable", "Eventbrite", "EventsApi", "Zoom"]

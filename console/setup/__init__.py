"""Connecting HubSpot: the checklist, the app's project files and the custom code snippets."""

"""Plays emergencies against the sandbox and judges them by its logs: the demo, chaos and end-to-end tests."""

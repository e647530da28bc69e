"""Decisions, and changes to a job in memory. No database, clock or network."""

"""Starts things: private servers, supervised processes and backups. Most of it runs before Django does."""

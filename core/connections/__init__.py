"""Calling an outside service: credentials, limits, requests and what its answers mean."""

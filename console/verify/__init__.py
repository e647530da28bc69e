"""Tests, on the user's own account, what HubSpot's documentation leaves open."""

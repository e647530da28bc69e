"""Prometheus metrics. All are read from PostgreSQL or Redis, so every web process gives the same answer."""

"""Runs the installation: private servers and supervised processes. Nothing here imports Django."""

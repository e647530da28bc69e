"""Reads the environment, so that the settings are plain assignments."""

from pathlib import Path

import environ

env = environ.Env()


def secret(name: str) -> str:
    """The variable's value, or the content of the file that NAME_FILE points to."""
    path = env.str(f"{name}_FILE", "")
    return (Path(path).read_text() if path else env.str(name, "")).strip()


def secrets(name: str) -> list[str]:
    """Several comma-separated values, all valid while one replaces another."""
    return [value.strip() for value in secret(name).split(",") if value.strip()]

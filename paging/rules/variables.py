"""The values that fill a source's request."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any

from core.connections.request_templates import TemplateError, placeholders

SINCE = "since"
EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)  # What a filter asks from when there is no watermark.
MAX_VALUE_LENGTH = 200


def names_in(*, request: Any, headers: Any, auth: Any) -> set[str]:
    """The placeholders of a source that Spillway does not fill by itself."""
    return (placeholders(request, headers) | (placeholders(auth) - {"client_id"})) - {SINCE}


def resolve(
    *, names: Collection[str], defaults: Mapping[str, str], given: Mapping[str, str]
) -> dict[str, str]:
    """A value for each of `names`. Raises TemplateError.

    A misspelt name or a blank value never falls back on the default, which would import another event.
    """
    spellings = {name.lower(): name for name in names}
    values = {name: defaults.get(name, "") for name in sorted(names)}
    for name, value in given.items():
        if name.lower() not in spellings:
            known = f"Its variables are {', '.join(values)}." if values else "It has none."
            raise TemplateError(f"The source has no variable called {name[:60]}. {known}")
        values[spellings[name.lower()]] = value.strip()
    for name, value in values.items():
        if not value:
            raise TemplateError(f"The variable {name} needs a value.")
        if len(value) > MAX_VALUE_LENGTH or not value.isprintable():
            raise TemplateError(f"{name} must be plain text of at most {MAX_VALUE_LENGTH} characters.")
    return values


def format_since(moment: datetime | None, since_format: str) -> str:
    if moment is None:
        return ""
    if per_second := {"epoch": 1, "epoch_ms": 1000}.get(since_format):
        return str(int(moment.timestamp() * per_second))
    precision = "milliseconds" if since_format == "iso_ms" else "seconds"
    return moment.astimezone(UTC).isoformat(timespec=precision).replace("+00:00", "Z")

"""A preview, in the operator's words."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from django.utils.html import format_html

from core.reports import Figure, Notice
from paging.models import Source
from paging.rules.files.forecast import Sampled
from paging.services.preview import FORECASTS, FirstPage, PreviewRow


def preview_context(source: Source, seen: FirstPage) -> dict[str, Any]:
    counts: Counter[str] = Counter(row.state for row in seen.rows)
    return {
        "preview": seen,
        "lines": list(_warnings(source, seen)),
        "figures": [Figure(label, counts[state], "") for state, label in FORECASTS.items() if counts[state]],
        **rows_table(source, seen.rows),
    }


def rows_table(
    source: Source, rows: Sequence[PreviewRow | Sampled], *, labels: Mapping[str, str] = FORECASTS
) -> dict[str, Any]:
    names = [name for name in source.mapped_properties if name != source.id_property]
    return {
        "header": ["Would", source.id_property, *names, "Why"],
        "rows": [
            [labels[row.state], row.key, *(_cell(row, name) for name in names), row.reason] for row in rows
        ],
    }


def _warnings(source: Source, seen: FirstPage) -> Iterator[Notice]:
    if seen.hubspot_problem:
        yield Notice("danger", "The rows could not be compared with HubSpot", seen.hubspot_problem)
    yield from (each.notice for each in seen.enrollments)


def _cell(row: PreviewRow | Sampled, name: str) -> str:
    value = row.values.get(name, "")
    if name not in row.replaced:
        return value
    return format_html('<span class="subtle">{} →</span> <b>{}</b>', row.replaced[name] or "blank", value)

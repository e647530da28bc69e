"""What a run would do with a source's first page. Nothing is stored or written."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from core.connections.mappings import changes
from paging.models import Feed, Row, Source
from paging.rules.objects import CONTACTS
from paging.rules.pages import Cursor
from paging.rules.rows import WITHDRAWN_RANKS, Draft, name_left_out
from paging.services import erased, ranks, runs, sampling, staging, writing
from portal import crm, properties
from portal.client import HubSpot, Lane, Unavailable
from sentinel.models import WatchedWorkflow
from sentinel.selectors.workflows import workflows_at_risk

MAX_ROWS = 300


@dataclass(frozen=True)
class PreviewRow:
    """One row. `state` is pending when HubSpot could not be asked."""

    state: Row.State
    key: str = ""
    values: Mapping[str, str] = field(default_factory=dict)
    replaced: Mapping[str, str] = field(default_factory=dict)  # What each value that changes holds now.
    reason: str = ""


@dataclass(frozen=True)
class FirstPage:
    rows: list[PreviewRow]
    cursor: Cursor
    hubspot_problem: str
    workflows_at_risk: list[WatchedWorkflow]


def preview(*, source: Source, variables: Mapping[str, str]) -> FirstPage:
    """Raises CannotStart."""
    feed = runs.feed_for(source=source, given=variables)
    page = sampling.first_page(feed)
    drafts = [draft for draft, _ in erased.draft_rows(feed, page.records[:MAX_ROWS])]
    try:
        rows, problem = _compare(feed, drafts), ""
    except (writing.CannotWrite, Unavailable) as error:
        rows, problem = [_as_drafted(draft) for draft in drafts], str(error)
    triggers = source.mapped_properties if source.object_type == CONTACTS else []
    return FirstPage(rows, page.cursor, problem, workflows_at_risk(properties=triggers))


def _compare(feed: Feed, drafts: list[Draft]) -> list[PreviewRow]:
    source, hubspot = feed.source, HubSpot(Lane.BULK, patience=3)
    definitions = writing.checked_definitions(hubspot, source)
    current = writing.read_current(hubspot, source, [draft.key for draft in drafts if draft.key])
    gone = erased.mentioned_in([record.properties for record in current.values()])
    current = {key: crm.Record(record.id, gone.blank(record.properties)) for key, record in current.items()}
    known = staging.imported_versions(drafts)
    rows: list[PreviewRow] = []
    last_with_key: dict[str, int] = {}
    lowest_rank = {draft.key: draft.rank for draft in sorted(drafts, key=lambda draft: -draft.rank)}
    for draft in drafts:
        fitted = properties.coerce(draft.values, definitions)
        if draft.state != Row.State.PENDING:
            row = _as_drafted(draft)
        elif staging.is_unchanged(draft, known):
            row = PreviewRow(Row.State.UNCHANGED, draft.key, draft.values)
        elif draft.rank > lowest_rank[draft.key]:
            row = PreviewRow(Row.State.SKIPPED, draft.key, reason=ranks.outranked_reason(feed))
        elif draft.rank in WITHDRAWN_RANKS and draft.key not in current:
            row = PreviewRow(Row.State.SKIPPED, draft.key, reason=writing.NOT_CREATED)
        else:
            values = fitted.values
            if (index := last_with_key.get(draft.key)) is not None:
                values = writing.merged_values(source, rows[index].values, values)
                rows[index] = PreviewRow(Row.State.SKIPPED, draft.key, reason=writing.merged_reason(source))
            last_with_key[draft.key] = len(rows)
            row = _against(source, draft.key, values, current.get(draft.key))
            row = replace(row, reason=name_left_out(fitted.problems, after=draft.reason))
        rows.append(row)
    return rows


def _against(source: Source, key: str, values: dict[str, str], record: crm.Record | None) -> PreviewRow:
    if record is None:
        return PreviewRow(Row.State.CREATED, key, values)
    differing = changes(source.mapping_list, values, current=record.properties)
    replaced = {name: record.properties.get(name, "") for name in differing}
    kept = {name: record.properties.get(name, "") for name in values}
    return PreviewRow(
        Row.State.UPDATED if differing else Row.State.UNCHANGED, key, kept | differing, replaced
    )


def _as_drafted(draft: Draft) -> PreviewRow:
    return PreviewRow(Row.State(draft.state), draft.key or draft.record_id, draft.values, reason=draft.reason)

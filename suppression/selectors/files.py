"""Which files have work due, and what the console and the command say about one."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.template.defaultfilters import pluralize
from django.urls import reverse

from core.reports import Figure, Notice
from core.text.rates import span_in_words
from suppression.models.entries import SuppressionPolicy
from suppression.models.files import SuppressionImport
from suppression.rules.files.meanings import Meaning
from suppression.rules.files.reading import OUR_EXPORT
from suppression.rules.reasons import SuppressionReason

State = SuppressionImport.State

SAMPLE_PER_REASON = 5
PREVIEW_LASTS = timedelta(days=7)
_SOURCES = {"known": "Recognized", "remembered": "Remembered answer", "answered": "Answered for this file"}


def due(*, now: datetime) -> QuerySet[SuppressionImport]:
    forgotten = Q(state__in=SuppressionImport.WAITING, uploaded_at__lt=now - PREVIEW_LASTS)
    return SuppressionImport.objects.filter(Q(state__in=SuppressionImport.BUSY) | forgotten).order_by("pk")


def summary(file: SuppressionImport) -> str:
    """Such as "3 suppressions (unsubscribed: 2, hard bounce: 1)"."""
    reasons = ", ".join(
        f"{reason.label.lower()}: {file.found[reason]:,}"
        for reason in SuppressionReason
        if reason in file.found
    )
    return f"{file.total:,} suppression{pluralize(file.total)}" + (f" ({reasons})" if reasons else "")


def lapsing(file: SuppressionImport) -> str:
    """Which of its entries will end by themselves."""
    sentences = []
    if bounces := file.found.get(SuppressionReason.HARD_BOUNCE, 0):
        period = span_in_words(SuppressionPolicy.load().bounce_period)
        start = "bouncing" if OUR_EXPORT in file.explanation else "the import"
        sentences.append(f"{bounces:,} hard bounce{pluralize(bounces)} will lapse {period} after {start}.")
    if file.dated:
        sentences.append(f"{file.dated:,} will lapse on the day that the file gives.")
    if bounces + file.dated == file.total:
        return " ".join(sentences)
    return " ".join([*sentences, "The others do not lapse."]) if sentences else "None of them will lapse."


def standing(file: SuppressionImport) -> Notice:
    title = file.get_state_display()
    match file.state:
        case State.ASKING:
            return Notice("warning", "Say what this file's values mean", file.explanation)
        case State.PREVIEW if not file.total:
            return Notice("warning", "This file suppresses nobody", file.explanation)
        case State.PREVIEW:
            return Notice(
                "warning", f"Preview: importing adds {summary(file)}", f"{file.explanation}\n{lapsing(file)}"
            )
        case State.IMPORTING:
            return Notice("info", f"Importing: {file.written:,} of {file.total:,}", file.explanation)
        case State.DONE:
            return Notice("success", f"Imported {summary(file)}", file.explanation)
        case State.UNDOING:
            return Notice("info", f"Undoing: {file.written:,} left")
        case State.REFUSED:
            return Notice("danger", title, file.explanation)
    return Notice("info", title)


def figures(file: SuppressionImport) -> list[Figure]:
    if not file.rows:
        return []
    entries = f"{reverse('admin:suppression_suppressionentry_changelist')}?list_import={file.pk}"
    domains = f"{file.domains:,} for a whole domain" if file.domains else ""
    return [
        Figure("Rows read", file.rows, ""),
        Figure("Suppressions", file.total, entries if file.written else "", domains),
        Figure("Already suppressed", file.already_suppressed, "", "Of those, by address or domain"),
        Figure("Not flagged", file.unflagged_rows, "", "Rows that suppress nobody"),
        Figure("Bad rows", file.bad_rows, "", "Left out"),
    ]


def sample(file: SuppressionImport) -> list[tuple[str, str]]:
    if file.state != State.PREVIEW:
        return []
    first_parts = file.staged.order_by("reason", "pk").distinct("reason")
    return [
        (address, SuppressionReason(reason).label)
        for reason, addresses in first_parts.values_list("reason", f"addresses__0_{SAMPLE_PER_REASON}")
        for address in addresses
    ]


def meaning_label(file: SuppressionImport, column: dict[str, Any], meaning: str) -> str:
    if meaning != Meaning.LISTED:
        return Meaning(meaning).label
    if not column["is_status"] and any(other["is_status"] for other in file.columns):
        return "Go by the other columns"
    return f"Suppress as “{SuppressionReason(file.options['reason']).label}”, unless the row says why"


def values(file: SuppressionImport) -> list[tuple[str, str, str, str, str]]:
    """The values of each column that counts: how many rows have each, its meaning, and who says so."""
    return [
        (
            column["name"],
            value["text"],
            f"{value['rows']:,}",
            meaning_label(file, column, value["meaning"]) if value["meaning"] else "Needs your answer",
            _SOURCES[value["source"]] if value["meaning"] else "",
        )
        for column in file.columns
        for value in column["values"]
    ]

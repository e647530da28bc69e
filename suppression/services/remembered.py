"""Answers about a file's values, kept for the next file with the same headings."""

from django.db import transaction

from suppression.models.files import RememberedAnswers
from suppression.rules.files.layout import Answers


def merged(earlier: Answers, later: Answers) -> Answers:
    return {column: earlier.get(column, {}) | later.get(column, {}) for column in earlier | later}


def recall(fingerprint: str) -> Answers:
    row = RememberedAnswers.objects.filter(fingerprint=fingerprint).first()
    return row.answers if row else {}


@transaction.atomic
def remember(*, fingerprint: str, answers: Answers) -> None:
    """A file with no headings has no fingerprint, and nothing is kept of it."""
    if fingerprint and answers:
        row, _ = RememberedAnswers.objects.select_for_update().get_or_create(fingerprint=fingerprint)
        row.answers = merged(row.answers, answers)
        row.save()

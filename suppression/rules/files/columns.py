"""Decide which columns say who is suppressed, and what each of their values means, or that it must be asked.

Only known headings with known values, and people's answers, suppress anyone. A hint only raises a question.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from core.tables.cells import TICKED, UNTICKED, are_yes_and_no, listed, quoted, simplify
from core.tables.reading import UnreadableFile
from suppression.rules.files.exports import KnownColumn, common, hints_at, is_ignored, known_column
from suppression.rules.files.layout import Answers, Layout, Options
from suppression.rules.files.meanings import SUPPRESSING, Meaning
from suppression.rules.files.survey import Tally
from suppression.rules.files.values import DATE, EMPTY, OTHER, WITH_ADDRESS, reply_code, value_of
from suppression.rules.reasons import SuppressionReason

ANY_VALUE = "*"  # In an answer: each value of the column that would otherwise be asked about.
EVERY_ROW = "(every row)"  # The column, and the value, of the question about a file with no status.
MAX_QUESTIONS = 800  # Each is a field of one form, and Django takes 1,000.


@dataclass(kw_only=True)
class Value:
    key: str
    text: str
    rows: int
    meaning: str | None  # None: to be asked.
    source: Literal["known", "remembered", "answered"] = "known"


@dataclass(kw_only=True)
class Column:
    key: str
    name: str
    is_status: bool
    values: list[Value]
    index: int | None = None

    @property
    def meanings(self) -> set[str | None]:
        return {value.meaning for value in self.values}


def tallies_for(layout: Layout, options: Options, remembered: Answers) -> list[Tally]:
    """The columns whose values have to be counted."""
    keys = {layout.key(index) for index in layout.other_columns}
    for named in (*options.answers, *filter(None, [simplify(options.status_column)])):
        if named not in keys | {EVERY_ROW}:
            raise UnreadableFile(
                f"No column is headed {quoted(named)}. The headings are: {listed(layout.headings)}."
            )
    return list(_tallies(layout, options, {*options.answers, *remembered}))


def _tallies(layout: Layout, options: Options, answered: set[str]) -> Iterator[Tally]:
    hints = common().hints
    for index in layout.other_columns:
        heading, key = layout.heading(index), layout.key(index)
        is_chosen = key == simplify(options.status_column)
        is_aside = _is_aside(heading) and not is_chosen and key not in answered
        known = (
            None
            if is_ignored(heading, layout.export) and not is_chosen
            else known_column(heading, layout.export)
        )
        if is_chosen and (known is None or known.role != "status"):
            # Yes under "Opted in" is the opposite of a flag.
            is_flag = hints_at(hints.against, heading) or not hints_at(hints.consent, heading)
            known = KnownColumn(yes=Meaning.LISTED if is_flag else None)
        is_reason = known is not None and known.role == "reason"
        if is_aside or (options.every_row and not is_reason):
            continue
        if options.status_column and not (is_chosen or is_reason or key in options.answers):
            continue
        is_hinted = hints_at(hints.against, heading) and not is_ignored(heading, layout.export)
        matters = is_hinted or key in answered or (known is not None and known.role != "possible status")
        has_replies = known is not None and known.replies
        yield Tally(index=index, heading=heading, known=known, matters=matters, has_replies=has_replies)


def _is_aside(heading: str) -> bool:
    """A link, or a column about texts or calls."""
    hints = common().hints
    is_other_channel = hints_at(hints.other_channel, heading) and not hints_at(r"\bemail", heading)
    return is_other_channel or hints_at(hints.link, heading)


def decide(*, layout: Layout, options: Options, remembered: Answers, tallies: list[Tally]) -> list[Column]:
    """The columns that count. Where none is a status, every row is suppressed."""
    for tally in tallies:
        tally.known = _as_found(tally, layout)
    known = {tally.index: _column(tally, layout) for tally in tallies if tally.known}
    statuses = [column for column in known.values() if column.is_status]
    _settle_reasons(list(known.values()), layout, options)
    flags_someone = any(column.meanings & SUPPRESSING for column in statuses)
    columns = []
    for tally in tallies:
        key = layout.key(tally.index)
        if tally.known:
            columns.append(known[tally.index])
        elif (
            key in options.answers
            or key in remembered
            or _may_be_status(tally, layout, has_status=bool(statuses), flags_someone=flags_someone)
        ):
            columns.append(_column(tally, layout))
    if not options.every_row and not any(column.is_status for column in columns):
        columns += _every_row(layout, columns)
    by_index = {tally.index: tally for tally in tallies}
    for column in columns:
        given = options.answers.get(column.key, {})
        if column.index is not None:
            given = {_value_named(text, by_index[column.index]): meaning for text, meaning in given.items()}
        _answer(column, given, remembered.get(column.key, {}))
    if sum(len(column.values) for column in columns) > MAX_QUESTIONS:
        raise UnreadableFile(
            "Too many columns may be a status. Name the status column, or delete the others."
        )
    return columns


def _as_found(tally: Tally, layout: Layout) -> KnownColumn | None:
    """What the column is, now that its values are known."""
    known, filled = tally.known, set(tally.counts) - {EMPTY}
    if known is None:
        flag = layout.export and layout.export.other_flags
        return KnownColumn(yes=flag) if flag and filled and all(map(_is_yes_or_no, filled)) else None
    if known.role == "possible status":  # "State" may as well be Oregon.
        return known if SUPPRESSING.intersection(map(known.meaning, filled)) else None
    if known.role == "channel":
        return known if Meaning.OTHER_CHANNEL in map(known.meaning, filled) else None
    if known.role == "status" and not known.yes and not known.filled and filled <= {DATE}:
        return None  # "Subscribed" heads the date of signing up, or the column is blank: it tells nothing.
    return known


def _is_yes_or_no(value: str) -> bool:
    return bool(TICKED.fullmatch(value) or UNTICKED.fullmatch(value))


def _column(tally: Tally, layout: Layout) -> Column:
    known = tally.known
    is_status = known is None or known.role in ("status", "possible status")

    def meaning(value: str) -> str | None:
        if value == OTHER and not is_status:
            return Meaning.LISTED
        return known.meaning(value) if known else None

    values = [
        Value(key=value, text=tally.spellings[value], rows=rows, meaning=meaning(value))
        for value, rows in tally.counts.most_common()
    ]
    index = tally.index
    return Column(
        key=layout.key(index), name=layout.name(index), is_status=is_status, values=values, index=index
    )


def _settle_reasons(columns: list[Column], layout: Layout, options: Options) -> None:
    """A reason that is not understood is only asked about where the answer could change the result."""
    statuses = [column for column in columns if column.is_status]
    said = {meaning for column in statuses for meaning in column.meanings}
    matters = not statuses or not said.isdisjoint({Meaning.LISTED, Meaning.BOUNCE})
    was_told = options.every_row or (options.reason != SuppressionReason.MANUAL and not statuses)
    reasons = [value for column in columns if not column.is_status for value in column.values]
    for value in reasons:
        is_open = value.meaning is None and (not matters or (was_told and reply_code(value.key)))
        if is_open or (options.every_row and value.meaning not in SUPPRESSING):
            value.meaning = Meaning.LISTED
    gives_reasons = any(value.meaning in SUPPRESSING - {Meaning.LISTED} for value in reasons)
    if gives_reasons and said == {Meaning.MAILABLE} and not layout.export and not options.status_column:
        # Beside "Hard bounce", "Active" may describe the suppression and not the person.
        for value in (value for column in statuses for value in column.values):
            value.meaning = None


def _may_be_status(tally: Tally, layout: Layout, *, has_status: bool, flags_someone: bool) -> bool:
    hints, heading, filled = common().hints, tally.heading, set(tally.counts) - {EMPTY}
    if not filled or filled == {WITH_ADDRESS}:
        return False
    said = {common().word_meanings.get(part) for value in filled for part in value.split(",")}
    is_detail = hints_at(hints.detail, heading)
    is_against = hints_at(hints.against, heading)
    if has_status and is_detail and is_against:
        return False  # Why or where someone left, beside the column that says who did.
    if said & {*SUPPRESSING, Meaning.SOFT_BOUNCE} or ("sms" in filled and not is_detail):
        return True
    if is_ignored(heading, layout.export):
        return False
    if is_against:
        return not (
            has_status and filled <= {"0", "false", "no"} and not hints_at(r"^(not?|non|never) ", heading)
        )
    if (layout.export and has_status) or filled == {DATE} or OTHER in filled:
        return False
    if not is_detail and (hints_at(hints.consent, heading) or hints_at(hints.status, heading)):
        return True
    # Before suppressing everyone, or no one, any column that sets rows apart is worth a question.
    values = {"" if value == EMPTY else value for value in tally.counts}
    return not flags_someone and (are_yes_and_no(values) or (not has_status and Meaning.MAILABLE in said))


def _every_row(layout: Layout, columns: list[Column]) -> list[Column]:
    """Many services export their subscribers, and those who left, under the very same headings."""
    hints, export = common().hints, layout.export
    meaning = export.every_row if export else None
    if meaning == Meaning.LISTED or any(column.meanings - {Meaning.LISTED} for column in columns):
        return []
    headings = [layout.heading(index) for index in layout.other_columns]
    elsewhere = [heading for heading in headings if hints_at(hints.other_channel, heading)]
    has_signs = any(hints_at(hints.subscribers, heading) for heading in headings) or any(
        hints_at(hint, heading)
        for heading in elsewhere
        for hint in (hints.against, hints.consent, hints.status)
    )
    if not export and not has_signs:
        return []
    value = Value(key=EVERY_ROW, text=EVERY_ROW, rows=0, meaning=meaning)
    return [Column(key=EVERY_ROW, name="No status column", is_status=True, values=[value])]


def _value_named(text: str, tally: Tally) -> str:
    """The command line spells a value as the file does."""
    return text if text == ANY_VALUE or text in tally.counts else value_of(text, replies=tally.has_replies)


def _answer(column: Column, given: dict[str, str], remembered: dict[str, str]) -> None:
    for value in column.values:
        if value.key in given:
            value.meaning, value.source = given[value.key], "answered"
        elif ANY_VALUE in given and value.meaning is None:
            value.meaning, value.source = given[ANY_VALUE], "answered"
        elif value.key in remembered:
            value.meaning, value.source = remembered[value.key], "remembered"


def worth_remembering(columns: list[Column]) -> Answers:
    """Not what every row means: the next file with these headings may be of those who stayed."""
    answers = {
        column.key: {v.key: v.meaning for v in column.values if v.source == "answered" and v.meaning}
        for column in columns
        if column.key != EVERY_ROW
    }
    return {key: values for key, values in answers.items() if values}

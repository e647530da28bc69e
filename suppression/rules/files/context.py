"""What the rest of a file says of a value: some that are in doubt alone are not beside others."""

from suppression.rules.files.exports import Export, common, hints_at, words_of
from suppression.rules.files.meanings import Column, Meaning
from suppression.rules.files.values import DATE, is_kind, squash

_BOUNCES = {Meaning.BOUNCE, Meaning.HARD_BOUNCE}
_LEAVING = {Meaning.UNSUBSCRIBED, Meaning.SPAM_COMPLAINT}


def settle_states(statuses: list[Column], export: Export | None) -> None:
    for column in statuses:
        if column.is_flag:
            continue
        others = {meaning for other in statuses if other is not column for meaning in other.meanings}
        is_of_sales = Meaning.UNSUBSCRIBED in others and _holds_stages(column)
        # Where those who left and those who bounced are named as such, "inactive" is neither.
        # A known export says for itself what its words mean.
        said = column.meanings | others
        is_thorough = Meaning.UNSUBSCRIBED in said and not _BOUNCES.isdisjoint(said)
        for value in column.values:
            if value.meaning is None and (
                _says_mailable(value.text)
                or (is_thorough and not export and value.key in map(squash, common().undecided))
                or (is_of_sales and not is_kind(value.key) and _sounds_harmless(value.text))
            ):
                value.meaning = Meaning.MAILABLE


def _says_mailable(text: str) -> bool:
    """In known words alone, as "Unengaged marketable" does, or by naming a step of signing up."""
    meanings = {common().state_meanings.get(word) for word in words_of(text).split()}
    is_step = hints_at(common().hints.signing_up_value, text) and _sounds_harmless(text)
    return is_step or meanings == {Meaning.MAILABLE}


def _holds_stages(column: Column) -> bool:
    """A CRM's "Status" is often the stage of a sale, in words that each company adds to."""
    stages = {value.key for value in column.values} & set(map(squash, common().stages))
    return len(stages) > 1 and column.meanings <= {Meaning.MAILABLE, None}


def _sounds_harmless(text: str) -> bool:
    hints = common().hints
    return not (hints_at(hints.against, text) or hints_at(hints.doubtful_value, text))


def doubt_old_dates(statuses: list[Column]) -> None:
    """Many services keep the date of an unsubscribe or a bounce after the status has gone back to active.

    So where there are more dates than rows with that status, the dates are asked about.
    """
    dates = [value for column in statuses for value in column.values if value.key == DATE]
    for kind, akin in ((_LEAVING, _LEAVING), ({Meaning.BOUNCE}, {*_BOUNCES, Meaning.SOFT_BOUNCE})):
        stated = [
            sum(value.rows for value in column.values if value.meaning in akin)
            for column in statuses
            if not column.is_flag
        ]
        for value in dates:
            if value.meaning in kind and 0 < sum(stated) < value.rows:
                value.meaning = None

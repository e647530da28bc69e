"""Whether a mapping's dates count seconds or milliseconds, where its operator has not said.

It is judged once, by a column of values, and then holds for every value.
"""

from collections.abc import Container, Iterable, Sequence
from typing import Any

from django.db import transaction

from core.connections import paths
from core.connections.samples import texts
from core.models import FieldMapping, Transform
from core.text.values import unit_of_column


def unsettled(mappings: Iterable[FieldMapping], dates: Container[str] = ()) -> list[FieldMapping]:
    """Those that give a date and have no unit. `dates` names the properties that hold one."""
    return [
        each
        for each in mappings
        if not (each.time_unit or each.found_time_unit)
        and (each.transform == Transform.DATE or each.property in dates)
    ]


def settle(
    mappings: Iterable[FieldMapping], records: Sequence[Any], dates: Container[str] = ()
) -> list[FieldMapping]:
    """Give a unit, in memory, to those whose values leave no doubt. Returns them."""
    candidates = unsettled(mappings, dates)
    for each in candidates:
        column = (text for record in records for text in texts(paths.pick(each.path, record)))
        each.found_time_unit = unit_of_column(text for text in column if text not in each.value_map)
    return [each for each in candidates if each.found_time_unit]


def remember(settled: Iterable[FieldMapping]) -> None:
    """The first to be stored stands. One that is being edited is not waited for: callers hold other locks."""
    for each in settled:
        stored = type(each)._default_manager.filter(pk=each.pk, path=each.path, found_time_unit="")
        with transaction.atomic():
            if stored.select_for_update(skip_locked=True).first():
                stored.update(found_time_unit=each.found_time_unit)


def by_property(mappings: Iterable[FieldMapping]) -> dict[str, str]:
    """Blank where two fields fill one property in different units."""
    units: dict[str, str] = {}
    for each in mappings:
        if unit := each.found_time_unit:
            units[each.property] = unit if units.get(each.property, unit) == unit else ""
    return units

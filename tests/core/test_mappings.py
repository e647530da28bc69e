from types import SimpleNamespace

import pytest

from core.connections import time_units
from core.connections.mappings import changes, map_record


def mapping(path="x", property="p", **options):
    defaults = {"overwrite": False, "transform": "", "prefix": "", "time_unit": "", "value_map": {}}
    return SimpleNamespace(path=path, property=property, found_time_unit="", **defaults | options)


@pytest.mark.parametrize(
    ("options", "theirs", "ours"),
    [
        ({}, " Ada ", "Ada"),
        ({}, False, "false"),
        ({}, 0, "0"),
        ({}, ["a", None, "b"], "a;b"),
        ({"transform": "integer"}, "1,200.6", "1200"),
        ({"transform": "headcount"}, "201-500", "201"),
        ({"transform": "headcount"}, "10K-50K", "10000"),
        ({"transform": "headcount"}, "10001+", "10001"),
        ({"transform": "title"}, "head of IT's ops", "Head Of IT's Ops"),
        ({"transform": "prefix", "prefix": "https://"}, "linkedin.com/in/a", "https://linkedin.com/in/a"),
        ({"transform": "prefix", "prefix": "https://"}, "http://a.example", "http://a.example"),
        ({"transform": "date"}, "2027-01-02T23:30:00-05:00", "2027-01-02"),
        ({"time_unit": "milliseconds"}, 34560000000, "1971-02-05T00:00:00+00:00"),
        ({"time_unit": "milliseconds", "transform": "date"}, -86400000, "1969-12-31"),
        ({"time_unit": "milliseconds", "transform": "date"}, 1798880400, "1970-01-21"),
        ({"time_unit": "seconds", "transform": "date"}, 1798880400.5, "2027-01-02"),
        ({"time_unit": "seconds", "transform": "date"}, 19991231, "1970-08-20"),
        ({"value_map": {"Air Freight": "LOGISTICS"}}, "air freight", "LOGISTICS"),
    ],
)
def test_value_is_transformed(options, theirs, ours):
    assert map_record([mapping(**options)], {"x": theirs}).values == {"p": ours}


@pytest.mark.parametrize("theirs", [None, "", "  ", [], {}, 0])
def test_nothing_is_never_a_value(theirs):
    assert map_record([mapping(transform="headcount")], {"x": theirs}).values == {}


@pytest.mark.parametrize(
    ("column", "days"),
    [
        ([1798880400000, 34560000000, -86400000], ["2027-01-02", "1971-02-05", "1969-12-31"]),
        ([1798880400000, 631152000000, 864000000], ["2027-01-02", "1990-01-01", "1970-01-11"]),
        ([1798880400, -86400, "2027-01-03"], ["2027-01-02", "1969-12-31", "2027-01-03"]),
        ([1798880400, 253402300799], ["2027-01-02", None]),
        ([-315619200], ["1960-01-01"]),
        ([20270102], ["2027-01-02"]),
        ([34560000000, -172800000], [None, None]),
        ([1798880400000, 1798880400], [None, None]),
    ],
)
def test_a_column_has_one_time_unit_or_none(column, days):
    mappings, records = [mapping(transform="date")], [{"x": value} for value in column]

    time_units.settle(mappings, records)

    assert [map_record(mappings, record).values.get("p") for record in records] == days


def test_a_bad_value_is_named_and_costs_no_other():
    mappings = [mapping("day", "day", transform="date"), mapping("name", "name")]

    mapped = map_record(mappings, {"day": "01/02/2027", "name": "Ada"})

    assert mapped.values == {"name": "Ada"}
    assert "“01/02/2027” is not a date" in mapped.problems["day"]


def test_only_blanks_are_filled_unless_told_to_overwrite():
    mappings = [mapping(property="kept"), mapping(property="blank"), mapping(property="new", overwrite=True)]
    values = {"kept": "x", "blank": "x", "new": "x"}

    assert changes(mappings, values, current={"kept": "old", "new": "old"}) == {"blank": "x", "new": "x"}

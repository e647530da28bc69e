from datetime import UTC, date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paging.rules.files import headings, notations
from paging.rules.files.doubts import doubt_about
from paging.rules.files.notations import DATES, NUMBERS, Evidence, Notation


def read(text, notation):
    return notations.read(text, Notation(notation), zone=UTC, this_year=2027)


@pytest.mark.parametrize(
    ("choices", "column", "verdict"),
    [
        (DATES, ["01/02/2027", "03/04/2027"], None),
        (DATES, ["01/02/2027", "13/04/2027"], "day-first"),
        (DATES, ["1/2/27", "4/13/27 9:30 PM"], "month-first"),
        (DATES, ["13/04/2027", "04/13/2027"], None),
        (DATES, ["2027-02-01", "01/01/2027", "2 Feb 2027", "soon", ""], "day-first"),
        (NUMBERS, ["1.234", "12"], None),
        (NUMBERS, ["1,234"], None),
        (NUMBERS, ["1.234", "0.123"], "point"),
        (NUMBERS, ["1.234", "12,5"], "comma"),
        (NUMBERS, ["1.234", "1.234.567"], "comma"),
        (NUMBERS, ["1.5", "1,5"], None),
    ],
)
def test_the_whole_column_decides_or_else_the_operator_is_asked(choices, column, verdict):
    evidence = Evidence(choices, UTC, 2027)

    evidence.weigh(column)

    assert evidence.verdict == verdict
    assert verdict or list(evidence.options) == list(choices)


@pytest.mark.parametrize(
    ("text", "notation", "meant"),
    [
        ("1.234,50 €", "comma", "1234.50"),
        ("($1,234.50)", "point", "-1234.50"),
        ("1\u202f234", "point", "1234"),
        ("12,34,567", "point", "1234567"),
        ("7.25-", "point", "-7.25"),
        ("\uff11\uff12", "point", "12"),
        ("46418", "day-first", "2027-01-31T00:00:00+00:00"),
        ("12%", "point", None),
        ("1/2/55 12:05 AM", "month-first", "1955-01-02T00:05:00+00:00"),
        ("Monday, March 1st, 2027", "day-first", "2027-03-01T00:00:00+00:00"),
        ("1-Sep-27", "month-first", "2027-09-01T00:00:00+00:00"),
        ("31/02/2027", "day-first", None),
    ],
)
def test_values_are_read_as_spreadsheets_write_them(text, notation, meant):
    assert read(text, notation) == meant


@given(st.lists(st.dates(date(1950, 1, 1), date(2040, 1, 1)), min_size=1), st.sampled_from(DATES))
def test_a_column_of_dates_is_read_rightly_or_asked_about(days, notation):
    column = [f"{day:%d.%m.%y}" if notation == "day-first" else f"{day:%m/%d/%Y}" for day in days]
    evidence = Evidence(DATES, UTC, 2027)

    evidence.weigh(column)

    assert [read(text, evidence.verdict or notation)[:10] for text in column] == list(map(str, days))


def test_case_spacing_and_order_are_no_change_of_headings_but_a_sign_is():
    assert headings.describe_change(["First name", "Email"], [" EMAIL", "", "first_name"]) == ""
    assert headings.describe_change(["Sum ($)"], ["Sum (€)"]) == "Missing: “Sum ($)”. New: “Sum (€)”."
    assert headings.name_columns(["Phone", "Spillway: column 2", "phone"]) == ["Phone", "", "phone (2)"]


@pytest.mark.parametrize("domain", ["gmial.com", "gmail.co", "hotmal.com", "yahooo.com", "larkfield.con"])
def test_a_likely_typo_is_pointed_out(domain):
    assert "may be a typo" in doubt_about(f"ada@{domain}", {})


@pytest.mark.parametrize("domain", ["gmail.com", "ymail.com", "mail.com", "yahoo.ca", "larkfield.co"])
def test_a_real_domain_is_not(domain):
    assert doubt_about(f"ada@{domain}", {"phone": "+49 151 1234"}) == ""

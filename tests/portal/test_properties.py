import pytest

from portal.properties import Definition, coerce

OPTIONS = {"LOGISTICS": "Logistics and freight", "RETAIL": "Retail"}


def fitted(value, **definition):
    return coerce({"p": value}, {"p": Definition("p", "P", **definition)})


@pytest.mark.parametrize(
    ("definition", "value", "expected"),
    [
        ({"type": "number"}, "1,200.50", "1200.5"),
        ({"type": "number"}, "100", "100"),
        ({"type": "bool"}, "Yes", "true"),
        ({"type": "enumeration", "options": {"true": "Yes", "false": "No"}}, "1", "true"),
        ({"type": "enumeration", "options": {"Yes": "Yes", "No": "No"}}, "false", "No"),
        ({"type": "date"}, "20270102", "2027-01-02"),
        ({"type": "date"}, "2027-01-02T23:00:00Z", "2027-01-02"),
        ({"type": "datetime"}, "2027-01-02T10:00:00+01:00", "2027-01-02T09:00:00.000Z"),
        ({"type": "enumeration", "options": OPTIONS}, "logistics and freight", "LOGISTICS"),
        (
            {"type": "enumeration", "options": OPTIONS, "takes_several": True},
            "retail; logistics",
            "RETAIL;LOGISTICS",
        ),
    ],
)
def test_value_is_spelled_as_its_property_needs(definition, value, expected):
    assert fitted(value, **definition).values == {"p": expected}


@pytest.mark.parametrize(
    ("definition", "value", "cause"),
    [
        ({"type": "number"}, "1,5", "not a number"),
        ({"type": "date"}, "01/02/2027", "not a date"),
        ({"type": "enumeration", "options": OPTIONS}, "Mining", "not an option"),
        ({"type": "date"}, "1798880400000", "seconds or milliseconds"),
        ({"type": "date"}, "-86400000", "seconds or milliseconds"),
        ({"type": "enumeration", "options": {"1": "One", "2": "Two"}}, "yes", "not an option"),
        ({"is_read_only": True}, "x", "read-only"),
    ],
)
def test_unfit_value_is_a_named_problem(definition, value, cause):
    result = fitted(value, **definition)

    assert not result.values
    assert cause in result.problems["p"]

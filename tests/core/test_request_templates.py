import pytest

from core.connections.request_templates import TemplateError, fill, fill_path


def test_values_stay_data():
    hostile = '", "admin": true, "x": "{{email}}'

    assert fill({"name": "{{name}}"}, {"name": hostile, "email": "e"}) == {"name": hostile}
    assert fill_path("/events/{{id}}/people", {"id": "../a?b"}) == "/events/..%2Fa%3Fb/people"


def test_a_blank_that_is_allowed_drops_out_with_what_it_leaves_empty():
    template = {"limit": 0, "flag": False, "hook": {"url": "{{url}}"}, "filter": "AFTER('{{since}}')"}

    assert fill(template, {}, may_be_blank={"url", "since"}) == {"limit": 0, "flag": False}


def test_any_other_blank_is_an_error():
    with pytest.raises(TemplateError, match="event_id"):
        fill({"filter": "event eq '{{event_id}}'"}, {"event_id": " "})


def test_a_value_cannot_break_out_of_a_filter_or_climb_a_path():
    with pytest.raises(TemplateError, match="part of a filter"):
        fill({"filter": "event eq '{{id}}'"}, {"id": "1' or 1 eq '1"}, in_query=True)
    with pytest.raises(TemplateError):
        fill_path("/events/{{id}}", {"id": ".."})


def test_a_blank_that_is_part_of_a_filter_takes_its_stand_in():
    template = {"since": "{{since}}", "q": "open and at gt {{since}}", "and": [["at", ">", "{{since}}"]]}

    filled = fill(template, {"since": ""}, may_be_blank={"since"}, stand_ins={"since": "0"})

    assert filled == {"q": "open and at gt 0", "and": [["at", ">", "0"]]}


def test_a_blank_never_takes_the_rest_of_a_filter_with_it():
    values, blanks = {"email": "a@b.co", "first": "Ada"}, {"company", "last"}

    assert fill({"name": "{{first}} {{last}}"}, values, may_be_blank=blanks) is None
    with pytest.raises(TemplateError, match="needs a value for company"):
        fill({"q": "email:{{email}} AND org:{{company}}"}, values, may_be_blank=blanks)

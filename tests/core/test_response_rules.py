from datetime import UTC, datetime

import pytest

from core.connections.http import Reply
from core.connections.response_rules import Outcome, Rule, judge, requested_wait

NOW = datetime(2027, 1, 2, 9, tzinfo=UTC)


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("7", 7),
        ("2.5", 2.5),
        (str(int(NOW.timestamp()) + 30), 30),
        (str((int(NOW.timestamp()) + 30) * 1000), 30),
        ("2027-01-02T09:01:00Z", 60),
        ("2027-01-02 09:01:00", 60),
        ("Sat, 02 Jan 2027 09:02:00 GMT", 120),
        ("-4", 0.1),
        ("99999999", 86400),
        ("nan", None),
        ("soon", None),
        ("", None),
    ],
)
def test_every_spelling_of_a_wait(header, seconds):
    assert requested_wait({"retry-after": header}, now=NOW) == seconds


def test_reset_header_is_the_second_choice():
    assert requested_wait({"x-reset": "9"}, now=NOW, reset_header="X-Reset") == 9
    assert requested_wait({"x-reset": "9", "retry-after": "3"}, now=NOW, reset_header="X-Reset") == 3


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        (200, "ok"),
        (302, "fail"),
        (401, "auth"),
        (402, "quota"),
        (404, "fail"),
        (429, "rate_limited"),
        (503, "retry"),
    ],
)
def test_usual_meaning_of_a_status(status, outcome):
    assert judge(Reply(status, "{}"), []) == outcome


def test_a_proxys_page_is_not_read_as_no_match():
    rules = [Rule(Outcome.NO_MATCH, when="body.person == null")]

    assert judge(Reply(200, "<html>Hello</html>"), rules) == "retry"


def test_first_matching_rule_wins_and_one_that_cannot_apply_is_passed_over():
    rules = [
        Rule(Outcome.FAIL, when="contains(body.missing, 'x')"),
        Rule(Outcome.PENDING, on="poll"),
        Rule(Outcome.QUOTA, status=[422], when="contains(text, 'no credits')"),
    ]
    reply = Reply(422, '{"error": "No Credits"}')

    assert (judge(reply, rules, phase="submit"), judge(reply, rules, phase="poll")) == ("quota", "pending")


def test_text_that_postgresql_cannot_store_is_dropped_and_the_rest_kept():
    reply = Reply(200, r'["a\u0000b", "c\ud800d", "\ud83d\ude00", "\\u0000"]')

    assert reply.body == ["ab", "cd", "😀", r"\u0000"]

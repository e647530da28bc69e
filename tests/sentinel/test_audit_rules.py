import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.setup.actions import ACTIONS
from console.setup.snippets import snippets_for
from sentinel.rules.audit import Risk, audit_flow
from sentinel.rules.flows import parse_flow, settings_changed, turned_off
from tests.sentinel.flows import PROTECTED, branch, code, delay, edge, email, flow, gate, step


def risks(*actions, **options):
    return audit_flow(parse_flow(flow(*actions, **options))).risks


@pytest.mark.parametrize(
    "actions",
    [
        PROTECTED,
        (*PROTECTED, email(9)),
        (step(1, 2, type="WEBHOOK", webhookUrl="https://ops.example.com/api/gate"), *PROTECTED[1:]),
        (code(1, 2, "axios.post(`${base}/api/gate`)"), *PROTECTED[1:]),
        (gate(1, 2), branch(2, on=1, true=3, otherwise=4), email(3), delay(4, 1, 90)),
        (delay(1, 2, 9000), gate(2, 3), branch(3, on=2, true=4), delay(4, 5, 60), email(5)),
        (*PROTECTED[:2], email(3, 4), delay(4, 5, 9000), gate(5, 6), branch(6, on=5, true=7), email(7)),
    ],
    ids=["plain", "orphan email", "webhook", "custom code", "retry loop", "delay first", "gate per email"],
)
def test_safe_workflow_has_no_findings(actions):
    assert risks(*actions) == {}


@pytest.mark.parametrize(
    "actions",
    [
        (delay(1, 3, 5), email(3)),
        (gate(1, 3), email(3)),
        (gate(1, 2), branch(2, on=1, false=3), email(3)),
        (gate(1, 2), branch(2, on=1, true=3, otherwise=3), email(3)),
        (gate(1, 2), branch(2, on=1, true=3, key="reason"), email(3)),
        (code(1, 2, "return {proceed: 'true'}"), *PROTECTED[1:]),
        (
            step(1, type="AB_TEST_BRANCH", testBranches=[{"connection": edge(4)}, {"connection": edge(3)}]),
            gate(4, 2),
            branch(2, on=4, true=3),
            email(3),
        ),
    ],
    ids=["no gate", "no branch", "false branch", "default branch", "other output", "not a gate", "bypass"],
)
def test_email_reachable_without_permission_is_reported(actions):
    assert risks(*actions) == {Risk.UNGATED_EMAIL: ["3"]}


@pytest.mark.parametrize(
    "rest",
    [
        (delay(3, 4, 40), delay(4, 9, 40)),
        (email(3, 4), delay(4, 9, 4320)),
        (step(3, 9, actionTypeId="0-35"),),
        (delay(3, 9, "soon"),),
        (delay(3, 4, 4320), gate(4, 9)),
    ],
    ids=["delays add up", "second email", "until a date", "unreadable delay", "second gate not branched on"],
)
def test_long_delay_after_the_gate_is_reported(rest):
    assert risks(*PROTECTED[:2], *rest, email(9)) == {Risk.LONG_DELAY: ["9"]}


def test_re_enrollment_makes_email_and_outside_calls_risky():
    actions = (*PROTECTED[:2], email(3, 4), code(4, 5, "await axios.get(url)"), code(5, None, "return 1"))

    assert risks(*actions) == {}
    assert risks(*actions, re_enroll=True) == {Risk.RE_ENROLLMENT: ["3"], Risk.REPEATED_CALLS: ["4"]}


def test_snippets_that_setup_offers_are_recognized():
    for action in ACTIONS:
        for snippet in snippets_for(action=action, public_url="https://ops.example.com"):
            found = risks(code(1, 2, snippet.code), *PROTECTED[1:], re_enroll=True)

            assert (Risk.UNGATED_EMAIL not in found) == (action.key == "gate")
            assert Risk.REPEATED_CALLS not in found


@st.composite
def tangles(draw):
    ids = st.integers(1, 8)
    kinds = [gate, email, lambda id, to: delay(id, to, 25)]
    kinds.append(lambda id, to: branch(id, on=draw(ids), true=to, otherwise=draw(ids)))
    return [draw(st.sampled_from(kinds))(id, draw(ids)) for id in range(1, 8)]


@given(tangles())
def test_loops_and_dangling_edges_end_and_only_emails_are_blamed(actions):
    emails = {action["actionId"] for action in actions if action.get("actionTypeId") == "0-4"}

    assert all(set(steps) <= emails for steps in risks(*actions).values())


def test_trigger_properties_are_found_in_list_and_event_triggers():
    changed = {
        "filters": [{"property": "hs_name", "operation": {"value": "score"}}, {"property": "hs_value"}]
    }
    by_event = flow() | {"enrollmentCriteria": {"type": "EVENT_BASED", "eventFilterBranches": [changed]}}

    assert parse_flow(flow()).trigger_properties == ["lifecyclestage"]
    assert parse_flow(by_event).trigger_properties == ["score"]


def test_turning_off_echoes_unknown_keys_and_changes_nothing_else():
    before = flow(*PROTECTED) | {"isEnabled": True, "createdAt": "2026-11-02", "novel": [1]}

    body = turned_off(before)

    assert (body["isEnabled"], body["novel"], "createdAt" in body) == (False, [1], False)
    assert settings_changed(before=before, after=body) == []
    assert settings_changed(before=before, after=body | {"actions": []}) == ["actions"]

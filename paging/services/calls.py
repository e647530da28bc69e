"""Answers the workflow action and `/api/import`."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db import transaction

from core.configuration.forms import parse_pairs
from core.db.locks import Lock
from paging.models import Run
from paging.rules.objects import object_type
from paging.services import runs
from portal import executions
from portal.calls import Answer, BadRequest, Call
from portal.executions import FirstAnswer
from sentinel.services.counting import count_calls

LONGEST_WAIT = timedelta(days=7)


@transaction.atomic
def answer(*, call: Call, now: datetime) -> Answer:
    """Raises BadRequest."""

    first_seen: list[Call] = []

    def decide(new: Sequence[Call]) -> list[FirstAnswer]:
        first_seen.extend(new)
        return [_decide(call, now)]

    [answered] = executions.record(
        kind="import", under=Lock.IMPORT_CALLS, calls=[call], decide=decide, now=now
    )
    count_calls(kind="import", workflow_ids=[each.workflow_id for each in first_seen], now=now)
    return answered


def _decide(call: Call, now: datetime) -> FirstAnswer:
    try:
        run = _start(call, now)
    except runs.CannotStart as refusal:
        if not call.can_block:
            raise BadRequest(str(refusal)) from refusal
        # After a 400 the workflow would move on with no outputs, and nobody would hear why.
        runs.alert_refusal(source_key=call.key, refusal=refusal)
        return FirstAnswer(runs.outputs(Run.State.FAILED))
    if call.can_block:
        return FirstAnswer(runs.outputs("timed_out"), run.subject, LONGEST_WAIT)
    return FirstAnswer({"status": str(run.state), "run_id": str(run.pk)}, run.subject)


def _start(call: Call, now: datetime) -> Run:
    source = runs.find_source(call.key)
    try:
        variables = parse_pairs(call.inputs.get("variables", ""))
    except ValueError as error:
        raise runs.CannotStart(f"variables: {error}") from error
    if not call.can_block:  # "Send a webhook" has flat keys only.
        variables = {
            name: call.inputs[name] for name in source.variable_names & call.inputs.keys()
        } | variables
    trigger = Run.Trigger.WORKFLOW if call.can_block else Run.Trigger.API
    return runs.start(source=source, variables=variables, caller=_caller(call), trigger=trigger, now=now).run


def _caller(call: Call) -> runs.Caller | None:
    if not (call.object_type or call.object_id):
        return None
    if not (call.object_id.isascii() and call.object_id.isdecimal()):
        raise runs.CannotStart("object_id must be the number of a HubSpot record.")
    try:
        return runs.Caller(object_type(call.object_type), call.object_id)
    except ValueError as error:
        raise runs.CannotStart(f"object_type: {error}") from error

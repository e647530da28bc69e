"""Turns a workflow off in HubSpot, which offers no way but to replace the whole flow."""

import json
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from core import audit
from core.alerts.kinds import clear_alert, raise_alert
from core.work import leases
from core.work.wake import wake
from portal.client import HubSpot, HubSpotError, Lane, Rejected, Unavailable
from sentinel import hubspot as api
from sentinel.models import Incident, TurnOff, WatchedWorkflow
from sentinel.rules.flows import RawFlow, settings_changed, turned_off
from sentinel.services import discovery

# Short, so that a dead worker costs little. Taking over from a live one is safe: revisions guard the PUT.
LEASE = timedelta(seconds=45)
# A runaway goes on meanwhile, so after this a person had better do it by hand.
GIVE_UP_AFTER = timedelta(minutes=1)
MOST_REVISIONS = 5


@transaction.atomic
def request(*, workflow: WatchedWorkflow, by: str, now: datetime) -> bool:
    """Have a worker turn the workflow off. Returns False if one is at it already."""
    _, is_new = TurnOff.objects.get_or_create(
        workflow=workflow, state=TurnOff.State.PENDING, defaults={"requested_at": now, "due_at": now}
    )
    if is_new:
        _add_to_timeline(workflow, title=f"Turn-off requested by {by}", now=now)
        clear_alert(cause=discovery.still_on_cause(workflow.pk))
        wake("sentinel.turn_off")
    return is_new


def call_off(*, incident: Incident, now: datetime) -> None:
    """Drop a request that has not reached HubSpot yet."""
    unsent = TurnOff.objects.filter(workflow=incident.workflow, state=TurnOff.State.PENDING, saved_flow="")
    if unsent.delete()[0]:
        incident.events.create(at=now, title="Turn-off called off")


def run_due() -> None:
    waiting = TurnOff.objects.select_related("workflow")
    while claimed := leases.claim(waiting, now=timezone.now(), lasts=LEASE, limit=1):
        turn_off = claimed[0]
        try:
            changed = _turn_off(HubSpot(Lane.SAFETY), turn_off)
        except leases.LeaseLost:
            continue
        except HubSpotError as error:
            _retry_or_fail(turn_off, error, now=timezone.now())
        else:
            _succeed(turn_off, changed=changed, now=timezone.now())


def _turn_off(hubspot: HubSpot, turn_off: TurnOff) -> list[str]:
    """Return the other settings that HubSpot changed on the way."""
    flow_id = turn_off.workflow_id
    flow = api.read_flow(hubspot, flow_id)
    if not flow["isEnabled"] and turn_off.saved_flow:  # An earlier PUT landed, but its answer was lost.
        return settings_changed(before=json.loads(turn_off.saved_flow), after=flow)
    for _ in range(MOST_REVISIONS):
        if not flow["isEnabled"]:
            return []
        _save(turn_off, flow)
        try:
            api.replace_flow(hubspot, flow_id, turned_off(flow))
        except Rejected:
            # A stale revision may be a 400 like any other refusal. Only a second look tells them apart.
            refused, flow = flow, api.read_flow(hubspot, flow_id)
            if flow.get("revisionId") == refused.get("revisionId"):
                raise
        else:
            after = api.read_flow(hubspot, flow_id)
            if after["isEnabled"]:
                raise Rejected("HubSpot accepted the change, but the workflow is still on.")
            return settings_changed(before=flow, after=after)
    raise Rejected("Someone keeps editing the workflow.")


def _save(turn_off: TurnOff, flow: RawFlow) -> None:
    if not leases.still_held(TurnOff, [turn_off]).update(saved_flow=json.dumps(flow, indent=2)):
        raise leases.LeaseLost(turn_off.pk)


@transaction.atomic
def _succeed(turn_off: TurnOff, *, changed: list[str], now: datetime) -> None:
    workflow = turn_off.workflow
    problem = f"These differ from the copy saved just before: {', '.join(changed)}." if changed else ""
    if not _finish(turn_off, TurnOff.State.ALTERED if changed else TurnOff.State.DONE, problem, now=now):
        return
    discovery.note_state(workflow.pk, is_enabled=False, as_of=now)
    if changed:
        raise_alert(
            cause=f"sentinel.altered:{turn_off.pk}",
            title=f"Turned off, but other settings changed: {workflow}",
            detail=f"{problem} Check them before turning it on. The copy is on its page in Spillway.",
            link=api.editor_url(workflow.pk) or workflow.get_absolute_url(),
        )


@transaction.atomic
def _retry_or_fail(turn_off: TurnOff, error: HubSpotError, *, now: datetime) -> None:
    if isinstance(error, Unavailable) and error.status != 403:
        due_at = now + timedelta(seconds=error.wait)
        if due_at < turn_off.requested_at + GIVE_UP_AFTER:
            leases.still_held(TurnOff, [turn_off]).update(due_at=due_at, lease_token=None, problem=str(error))
            return
    workflow = turn_off.workflow
    if _finish(turn_off, TurnOff.State.FAILED, str(error), now=now):
        raise_alert(
            cause=discovery.still_on_cause(workflow.pk),
            title=f"Could not turn off a workflow: {workflow}",
            detail=f"Turn it off by hand in HubSpot. {error}",
            link=api.editor_url(workflow.pk) or workflow.get_absolute_url(),
        )


def _finish(turn_off: TurnOff, state: TurnOff.State, problem: str, *, now: datetime) -> bool:
    ours = leases.still_held(TurnOff, [turn_off])
    if not ours.update(state=state, problem=problem, due_at=None, lease_token=None):
        return False
    audit.record(turn_off.workflow, state.label, reason=problem)
    _add_to_timeline(turn_off.workflow, title=state.label, detail=problem, now=now)
    return True


def _add_to_timeline(workflow: WatchedWorkflow, *, title: str, detail: str = "", now: datetime) -> None:
    for incident in workflow.incidents.filter(closed_at=None):
        incident.events.create(at=now, title=title, detail=detail)

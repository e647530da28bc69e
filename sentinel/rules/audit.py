"""Walk a workflow's steps to find what could let an accident through."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from django.db import models

from sentinel.rules.flows import Action, Flow

# Past this, a gate's answer says little about the moment of the send: its slot in the cap has
# moved on, and the contact may have unsubscribed.
LONG_DELAY = timedelta(hours=1)


class Risk(models.IntegerChoices):
    """In order, worst first."""

    UNGATED_EMAIL = 1, "An email can be sent without a gate's permission"
    RE_ENROLLMENT = 2, "Re-enrollment is on and the workflow sends email"
    LONG_DELAY = 3, "A long delay lies between the gate and the email"
    REPEATED_CALLS = 4, "Custom code calls another service and re-enrollment is on"


FIXES = {
    Risk.UNGATED_EMAIL: (
        "Add Spillway's send gate before the email, then a branch on its output “proceed”. "
        "Send only on the “true” branch, and let every other branch end."
    ),
    Risk.RE_ENROLLMENT: (
        "Turn re-enrollment off in the workflow's trigger. If it is needed, narrow the trigger "
        "so that a bulk edit or an import cannot meet it again."
    ),
    Risk.LONG_DELAY: (
        "Move the gate and its branch to after the delay, or add a second gate there, "
        "so that caps and suppression are checked when the email goes out."
    ),
    Risk.REPEATED_CALLS: (
        "Turn re-enrollment off, or replace the code with Spillway's enrich action, "
        "which keeps to the vendor's limits and pays once for each contact."
    ),
}


@dataclass(frozen=True)
class Audit:
    sends_email: bool
    has_gate: bool
    risks: dict[Risk, list[str]]  # With the ids of the steps concerned.

    @property
    def is_protected(self) -> bool:
        return self.has_gate and Risk.UNGATED_EMAIL not in self.risks


def audit_flow(flow: Flow) -> Audit:
    """Judge the steps that a contact can reach. Steps that nothing leads to are harmless."""
    graph = _Graph(flow)
    reachable = list(graph.reachable(with_permission=True))
    gates = [step for step in reachable if step.is_gate]
    emails = [step for step in reachable if step.sends_email]
    found = {
        Risk.UNGATED_EMAIL: [step for step in graph.reachable(with_permission=False) if step.sends_email],
        Risk.RE_ENROLLMENT: emails if flow.re_enrolls else [],
        Risk.LONG_DELAY: [step for gate in gates for step in graph.emails_long_after(gate)],
        Risk.REPEATED_CALLS: [step for step in reachable if step.calls_out and flow.re_enrolls],
    }
    risks = {risk: _ids(steps) for risk, steps in found.items() if steps}
    return Audit(sends_email=bool(emails), has_gate=bool(gates), risks=risks)


def _ids(steps: list[Action]) -> list[str]:
    return sorted({step.action_id for step in steps}, key=lambda id_: (len(id_), id_))


class _Graph:
    def __init__(self, flow: Flow) -> None:
        self.steps = {action.action_id: action for action in flow.actions}
        self.gates = {action.action_id for action in flow.actions if action.is_gate}
        # Without a known start, assume that a contact can begin at the first step listed.
        self.start = self.steps.get(flow.start_action_id or next(iter(self.steps), ""))

    def exits(self, step: Action) -> Iterator[tuple[Action, str | None]]:
        """Yield each next step, with the gate whose permission it takes to get there."""
        for next_id, permitted_by in step.exits():
            if next_id in self.steps:
                yield self.steps[next_id], permitted_by if permitted_by in self.gates else None

    def reachable(self, *, with_permission: bool) -> Iterator[Action]:
        unvisited = [self.start] if self.start else []
        visited = set()
        while unvisited:
            step = unvisited.pop()
            if step.action_id not in visited:
                visited.add(step.action_id)
                yield step
                unvisited += [to for to, gate in self.exits(step) if with_permission or not gate]

    def emails_long_after(self, gate: Action) -> Iterator[Action]:
        """Yield the emails for which the last permission can be an old one from this gate."""
        # A step is visited again only after a longer wait, and waits are capped: loops end.
        cap = LONG_DELAY + timedelta(seconds=1)
        longest: dict[tuple[str, bool], timedelta] = {}
        unvisited = [(gate, False, timedelta(0))]
        while unvisited:
            step, permitted, waited = unvisited.pop()
            if longest.get((step.action_id, permitted), timedelta.min) >= waited:
                continue
            longest[step.action_id, permitted] = waited
            if step.sends_email and permitted and waited > LONG_DELAY:
                yield step
            waited = min(waited + step.delay(at_most=cap), cap)
            unvisited += [
                (to, permitted or asked is not None, waited)
                for to, asked in self.exits(step)
                if to is not gate and asked in (None, gate.action_id)
            ]

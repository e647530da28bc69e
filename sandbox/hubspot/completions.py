"""The API that ends a blocked action."""

from typing import Literal, NamedTuple

from sandbox.hubspot.engine import Engine
from sandbox.hubspot.replies import batch_inputs, refuse
from sandbox.service import Service
from sandbox.wire import Json, Reply, Request

PREFIX = "/automation/actions/callbacks/2026-09"

Verdict = Literal[
    "applied",
    "early",  # It overtook the BLOCK answer.
    "late",  # The block had expired.
    "repeated",
    "unknown",
]


class Completion(NamedTuple):
    at: float
    callback_id: str
    outputs: dict[str, str]
    verdict: Verdict


class Completions:
    def __init__(self, service: Service, engine: Engine) -> None:
        self.log: list[Completion] = []  # Every item that HubSpot took in, whatever its effect.
        # Each of these is undocumented.
        self.batch_limit = 100
        self.refusals: dict[Verdict, int] = {}  # Such as {"unknown": 404}. Others get 204.
        self.refused_ids: dict[str, int] = {}  # The status for a batch that holds this id.
        self.refusal_spares_the_rest = False  # A refused batch still applies its good items.
        self.early_is_lost = True
        self.early_within = 0.0  # Seconds after BLOCK in which a completion still overtakes it.
        self.empty_status = 204  # For a batch with no inputs.
        self.ends_next_block: set[Verdict] = set()  # Such a completion ends the record's present block.
        self._engine = engine
        self._world = service.world
        service.route("POST", f"{PREFIX}/complete", self._complete_batch)
        service.route("POST", f"{PREFIX}/{{id}}/complete", self._complete_one)

    def outputs(self, callback_id: str) -> list[dict[str, str]]:
        """What each completion of that execution said."""
        return [each.outputs for each in self.log if each.callback_id == callback_id]

    def _complete_one(self, request: Request, callback_id: str) -> Reply:
        return self._complete([request.json | {"callbackId": callback_id}], request.at)

    def _complete_batch(self, request: Request) -> Reply:
        if not (inputs := batch_inputs(request, self.batch_limit)) and self.empty_status != 204:
            raise refuse(self.empty_status, "A batch needs inputs")
        return self._complete(inputs, request.at)

    def _complete(self, items: list[Json], now: float) -> Reply:
        for item in items:
            _validate(item)
        self._world.run_timers()  # A block that has run out must expire first.
        statuses = [self._refusal(item["callbackId"], now) for item in items]
        refusal = next(filter(None, statuses), None)
        if not refusal or self.refusal_spares_the_rest:
            for item, status in zip(items, statuses, strict=True):
                if not status:
                    self._take(item["callbackId"], item["outputFields"], now)
        if refusal:
            raise refuse(refusal, "A callback could not be completed")
        return Reply(204)

    def _refusal(self, callback_id: str, now: float) -> int | None:
        return self.refused_ids.get(callback_id) or self.refusals.get(self._judge(callback_id, now))

    def _judge(self, callback_id: str, now: float) -> Verdict:
        execution = self._engine.executions.get(callback_id)
        if execution is None:
            return "unknown"
        if not execution.is_open:
            return "late" if execution.state == "expired" else "repeated"
        if execution.blocked_at is None or 0 <= now - execution.blocked_at < self.early_within:
            return "early"
        return "applied"

    def _take(self, callback_id: str, outputs: Json, now: float) -> None:
        verdict = self._judge(callback_id, now)
        self.log.append(Completion(now, callback_id, outputs, verdict))
        if verdict == "applied" or (verdict == "early" and not self.early_is_lost):
            self._engine.finish(self._engine.executions[callback_id], "completed", outputs)
        elif verdict in self.ends_next_block:
            enrollment = self._engine.executions[callback_id].enrollment
            if enrollment.is_blocked:
                self._engine.finish(enrollment.executions[-1], "completed", outputs)


def _validate(item: Json) -> None:
    outputs = dict(item["outputFields"])
    if not all(isinstance(value, str) for value in outputs.values()):
        raise refuse(400, "Every output field must be a string")
    if outputs.get("hs_execution_state") not in ("SUCCESS", "FAIL_CONTINUE"):
        raise refuse(400, "hs_execution_state must be SUCCESS or FAIL_CONTINUE")
    if "typedOutputs" not in item:
        raise refuse(400, "typedOutputs is required")

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from msgspec.structs import replace

from core.db.group_commit import GroupCommit
from enrichment.services import actions, callbacks
from enrichment.services.callbacks import Callback, Receipt
from portal.callers import Unauthorized
from portal.calls import Answer, BadRequest, Call
from portal.endpoints import api_call, json_response, machine_view, workflow_action
from portal.object_types import CONTACT_TYPE_ID

CONTACT_TYPES = ("contact", CONTACT_TYPE_ID)
MAX_ID_DIGITS = 18

_calls = GroupCommit[Call, Answer | None](lambda calls: actions.answer(calls, now=timezone.now()))
_callbacks = GroupCommit[Callback, Receipt](lambda batch: callbacks.receive(batch, now=timezone.now()))


@workflow_action(key="vendor")
def enrich_action(call: Call) -> Answer:
    if call.object_type.lower() not in CONTACT_TYPES:
        raise BadRequest("object.objectType must be CONTACT: only contacts can be enriched.")
    return _enrich(call, id_field="object.objectId", vendor_field="inputFields.vendor")


@api_call(key="vendor")
def enrich_api(call: Call) -> Answer:
    return _enrich(call, id_field="contact_id", vendor_field="vendor")


@machine_view
def vendor_callback(request: HttpRequest, token: str) -> HttpResponse:
    request.path = request.path.replace(token, "TOKEN")  # Django logs the path of every refusal.
    match _callbacks.submit(Callback(token, request.body, request.headers)):
        case Receipt.UNKNOWN_TOKEN:
            return json_response({"error": "No job has this token."}, status=404)
        case Receipt.BAD_SIGNATURE:
            raise Unauthorized("The signature does not match.")
        case Receipt.NOT_JSON:
            raise BadRequest("The body is not JSON.")
    return json_response({"received": True})


def _enrich(call: Call, *, id_field: str, vendor_field: str) -> Answer:
    # Data bought for an id that names no record could never be written.
    if not call.object_id.isdecimal() or len(call.object_id) > MAX_ID_DIGITS:
        raise BadRequest(f"{id_field} must be the contact's HubSpot record id, a whole number.")
    answer = _calls.submit(replace(call, object_id=str(int(call.object_id))))
    if answer is None:
        raise BadRequest(f"{vendor_field}: there is no vendor with the key “{call.key}”.")
    return answer

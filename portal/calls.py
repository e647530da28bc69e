"""What a workflow asks and what it is told, the same for an app action and for `/api/`."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Any, TypeVar
from uuid import uuid4

import msgspec

from core.text.emails import MAX_EMAIL_LENGTH, normalize_email
from core.text.values import normalize_key

MAX_KEY_LENGTH = 100
MAX_ID_LENGTH = 200
# HubSpot moves a contact on when a block expires, so the block outlasts our own deadline.
BLOCK_MARGIN = timedelta(days=1)

Parsed = TypeVar("Parsed")
Id = Annotated[str, msgspec.Meta(max_length=MAX_ID_LENGTH)] | Annotated[int, msgspec.Meta(ge=0)] | None
Value = str | int | float | bool | None


class BadRequest(Exception):
    """Answered with 400. The text names the field."""


class Call(msgspec.Struct, frozen=True, kw_only=True):
    """Every value is text without NUL, and "" when it was not given."""

    callback_id: str  # Made up for an `/api/` call that names none.
    key: str = ""  # The gate, vendor or source, in lower case.
    can_block: bool = False
    portal_id: str = ""
    workflow_id: str = ""
    action_id: str = ""  # The step within the workflow.
    enrollment_id: str = ""
    object_type: str = "CONTACT"
    object_id: str = ""
    email: str = ""  # Normalized.
    properties: dict[str, str] = {}
    inputs: dict[str, str] = {}  # For `/api/`, both hold the whole flat body.

    def columns(self, *, now: datetime) -> dict[str, Any]:
        """This call as the columns of a `BaseExecution`."""
        return {
            "callback_id": self.callback_id,
            "received_at": now,
            "workflow_id": self.workflow_id,
            "contact_id": self.object_id,
            "email": self.email,
        }


@dataclass(frozen=True, slots=True)
class Block:
    """Tells HubSpot to wait. We complete the action ourselves, by `deadline` at the latest."""

    deadline: datetime

    def outputs(self, *, now: datetime) -> dict[str, str]:
        lasts = max(self.deadline - now, timedelta(0)) + BLOCK_MARGIN
        return {"hs_execution_state": "BLOCK", "hs_expiration_duration": f"PT{round(lasts.total_seconds())}S"}


def is_still_blocked(deadline: datetime | None, *, now: datetime) -> bool:
    """Whether HubSpot still waits for an action that was blocked until `deadline`."""
    return deadline is not None and now < deadline + BLOCK_MARGIN


Answer = Mapping[str, str] | Block


class _Enrollment(msgspec.Struct, rename="camel"):
    enrollment_id: Id = None


class _Origin(msgspec.Struct, rename="camel"):
    portal_id: Id
    action_execution_index_identifier: _Enrollment | None = None


class _Context(msgspec.Struct, rename="camel"):
    workflow_id: Id = None
    action_id: Id = None
    action_execution_index_identifier: _Enrollment | None = None


class _Object(msgspec.Struct, rename="camel"):
    object_id: Id
    object_type: Id = "CONTACT"
    properties: dict[str, Any] | None = None


class _Action(msgspec.Struct, rename="camel"):
    callback_id: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID_LENGTH)]
    origin: _Origin
    object: _Object
    input_fields: dict[str, Any]
    context: _Context | None = None


def decode(body: bytes, schema: type[Parsed]) -> Parsed:
    """Raises BadRequest."""
    if rb"\u0000" in body and rb"\u0000" in body.replace(rb"\\", b""):
        raise BadRequest("The body holds a NUL character.")
    try:
        return msgspec.json.decode(body, type=schema)
    except msgspec.ValidationError as error:
        raise BadRequest(str(error)) from error
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadRequest(f"The body is not JSON: {error}") from error
    except RecursionError as error:
        raise BadRequest("The body is nested too deeply.") from error


def read_action(body: bytes, *, key: str) -> Call:
    action = decode(body, _Action)
    context = action.context or _Context()
    enrollment = context.action_execution_index_identifier or action.origin.action_execution_index_identifier
    inputs = _texts(action.input_fields, "inputFields.")
    properties = _texts(action.object.properties or {}, "object.properties.")
    return Call(
        callback_id=action.callback_id,
        key=_key(inputs, key, "inputFields."),
        can_block=True,
        portal_id=_id(action.origin.portal_id, "origin.portalId", required=True),
        workflow_id=_id(context.workflow_id, "context.workflowId"),
        action_id=_id(context.action_id, "context.actionId"),
        enrollment_id=_id(enrollment.enrollment_id, "enrollmentId") if enrollment else "",
        object_type=_id(action.object.object_type, "object.objectType"),
        object_id=_id(action.object.object_id, "object.objectId", required=True),
        email=_email(properties),
        properties=properties,
        inputs=inputs,
    )


def read_flat(body: bytes, *, key: str, needs_contact: bool) -> Call:
    sent = decode(body, dict[str, Any])
    fields = _texts(sent, "")

    def given(name: str, *, required: bool = False) -> str:
        return _id(sent.get(name), name, required=required)

    return Call(
        callback_id=given("execution_id") or f"api-{uuid4().hex}",
        key=_key(fields, key, "") if key else "",
        workflow_id=given("workflow_id"),
        action_id=given("action_id"),
        object_type="CONTACT" if needs_contact else given("object_type"),
        object_id=given("contact_id", required=True) if needs_contact else given("object_id"),
        email=_email(fields),
        properties=fields,
        inputs=fields,
    )


def _texts(values: dict[str, Any], where: str) -> dict[str, str]:
    texts = {}
    for name, value in values.items():
        if isinstance(value, dict | list):
            raise BadRequest(f"{where}{name[:MAX_KEY_LENGTH]} must be text or a number.")
        texts[name] = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return texts


def _id(value: Value, name: str, *, required: bool = False) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # "Send a webhook" may write a number property as 42.0.
    if isinstance(value, bool | float):
        raise BadRequest(f"{name} must be text or a whole number.")
    text = "" if value is None else str(value).strip()
    if len(text) > MAX_ID_LENGTH:
        raise BadRequest(f"{name} is longer than {MAX_ID_LENGTH} characters.")
    if required and not text:
        raise BadRequest(f"{name} is required.")
    return text


def _key(fields: dict[str, str], name: str, where: str) -> str:
    key = normalize_key(fields.get(name, ""))
    if not 0 < len(key) <= MAX_KEY_LENGTH:
        raise BadRequest(f"{where}{name} is required, and at most {MAX_KEY_LENGTH} characters long.")
    return key


def _email(fields: dict[str, str]) -> str:
    email = normalize_email(fields.get("email", ""))
    if len(email) > MAX_EMAIL_LENGTH:
        raise BadRequest(f"email is longer than {MAX_EMAIL_LENGTH} characters.")
    return email

"""Reading and writing records, with HubSpot's ways of failing in part or in whole."""

from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Literal

import msgspec

from sandbox.hubspot import schema
from sandbox.hubspot.crm import Crm, ObjectType, Record, Values, Write
from sandbox.hubspot.replies import batch_inputs, batch_reply, error_body, page_of, refuse
from sandbox.service import Service
from sandbox.wire import Json, Reply, Request, iso, json_reply

Operation = Literal["create", "update", "upsert"]
PREFIX = "/crm/objects/2026-09/{type}"
TRACE_ID = "objectWriteTraceId"
LONGEST_SEARCH = 3000
DEFAULT_PROPERTIES = ["email", "firstname", "lastname"]


class ObjectsApi:
    def __init__(self, service: Service, crm: Crm) -> None:
        # Each of these is undocumented. Only a create is promised to succeed in part.
        self.partial_success: set[Operation] = {"create", "update", "upsert"}
        self.partial_status = 207
        self.echoes_trace_ids = True
        self.updates_follow_merges = True
        self.details_in_message = False
        # HubSpot warns that "partial upserts" by email are unsupported, and does not say what that means.
        self.upsert_of_known_email: Literal["updates", "conflicts", "clears_the_rest"] = "updates"
        self._crm = crm
        service.route("POST", f"{PREFIX}/batch/read", self._read_batch)
        for operation in ("create", "update", "upsert"):
            service.route("POST", f"{PREFIX}/batch/{operation}", partial(self._write, operation))
        service.route("POST", f"{PREFIX}/search", self._search)
        service.route("POST", f"{PREFIX}/merge", self._merge)
        service.route("GET", PREFIX, self._list)
        service.route("GET", f"{PREFIX}/{{id}}", self._read_one)
        service.route("PATCH", f"{PREFIX}/{{id}}", self._update_one)
        service.route("DELETE", f"{PREFIX}/{{id}}", self._delete_one)

    def _list(self, request: Request, type_name: str) -> Reply:
        kind = self._crm.type(type_name)
        records, paging = page_of(list(kind.records.values()), request, most=100)
        results = [_shown(kind, record, _requested(request)) for record in records]
        return json_reply({"results": results, **paging})

    def _search(self, request: Request, type_name: str) -> Reply:
        """The first page only, in order of id."""
        kind, body = self._crm.type(type_name), request.json
        if len(request.body) > LONGEST_SEARCH:
            raise refuse(400, f"A search has at most {LONGEST_SEARCH} characters")
        shown = (_shown(kind, record, body["properties"]) for record in kind.records.values())
        found = [
            result
            for result in sorted(shown, key=lambda result: int(result["id"]))
            if any(
                all(_passes(result, **test) for test in group["filters"]) for group in body["filterGroups"]
            )
        ]
        return json_reply({"total": len(found), "results": found[: min(body["limit"], 200)]})

    def _read_one(self, request: Request, type_name: str, key: str) -> Reply:
        kind = self._crm.type(type_name)
        return json_reply(_shown(kind, _existing(kind, key, request), _requested(request)))

    def _update_one(self, request: Request, type_name: str, key: str) -> Reply:
        kind = self._crm.type(type_name)
        record, values = _existing(kind, key, request), _values(request.json)
        if rejection := self._rejection(kind, record, values):
            raise refuse(**rejection)
        return json_reply(self._save(request, kind, record, values))

    def _delete_one(self, request: Request, type_name: str, key: str) -> Reply:
        if record := self._crm.contacts.find(key):
            self._crm.delete(record.id)
        return Reply(204)

    def _merge(self, request: Request, type_name: str) -> Reply:
        kind, body = self._crm.contacts, request.json
        survivor = self._crm.merge(body["primaryObjectId"], body["objectIdToMerge"], new_id=True)
        return json_reply(_shown(kind, kind.records[survivor], DEFAULT_PROPERTIES))

    def _read_batch(self, request: Request, type_name: str) -> Reply:
        kind, body = self._crm.type(type_name), request.json
        id_property = body.get("idProperty")
        _require_unique(kind, id_property)
        keys = [str(item["id"]) for item in batch_inputs(request)]
        found = {key: kind.find(key, id_property) for key in keys}
        names = body.get("properties") or DEFAULT_PROPERTIES
        results = {record.id: _shown(kind, record, names) for record in found.values() if record}
        missing = [{"id": key} for key, record in found.items() if not record]
        errors = [_not_found(kind, missing)] if missing else []
        return batch_reply(list(results.values()), errors, partial_status=self.partial_status)

    def _write(self, operation: Operation, request: Request, type_name: str) -> Reply:
        kind, inputs = self._crm.type(type_name), batch_inputs(request)
        _check_keys(operation, kind, inputs)
        trace_ids = {item.get(TRACE_ID) for item in inputs} - {None}
        may_fail_in_part = operation in self.partial_success and len(trace_ids) == len(inputs)

        accepted, missing, errors = [], [], []
        for item in inputs:
            record, values = self._target(operation, kind, item), _values(item)
            if record is None and operation == "update":
                missing.append(item)
                continue
            if record is None and operation == "upsert":
                values = {item["idProperty"]: str(item["id"]), **values}
            rejection = self._rejection(kind, record, values)
            if record and operation == "upsert" and item["idProperty"] == "email":
                if self.upsert_of_known_email == "conflicts":
                    rejection = _conflict(record)
                elif self.upsert_of_known_email == "clears_the_rest":
                    values = dict.fromkeys(record.properties.keys() - {"email"}, "") | values
            if not rejection:
                accepted.append((item, record, values))
            elif may_fail_in_part:
                errors.append(error_body(**rejection, context={TRACE_ID: [item[TRACE_ID]]}))
            else:
                raise refuse(**rejection)

        results = []
        for item, record, values in accepted:
            result = self._save(request, kind, record, values)
            if operation == "upsert":
                result["new"] = record is None
            if self.echoes_trace_ids and TRACE_ID in item:
                result[TRACE_ID] = item[TRACE_ID]
            results.append(result)
        if missing:
            errors.append(_not_found(kind, missing))
        status = 201 if operation == "create" else 200
        return batch_reply(results, errors, status=status, partial_status=self.partial_status)

    def _target(self, operation: Operation, kind: ObjectType, item: Json) -> Record | None:
        if operation == "create":
            return None
        key = str(item["id"])
        if key in kind.merged_into and not self.updates_follow_merges:
            return None
        return kind.find(key, item.get("idProperty"))

    def _rejection(self, kind: ObjectType, record: Record | None, values: Values) -> Json | None:
        """Why this row cannot be written, as the arguments of an error."""
        codes = {
            name: code
            for name, value in values.items()
            if (code := schema.problem_with(value, kind.definitions.get(name)))
        }
        if record is None:
            absent = [name for name in kind.required if not values.get(name)]
            codes |= dict.fromkeys(absent, "MISSING_REQUIRED_PROPERTY")
        if codes:
            return self._invalid(codes, values)
        for name, value in values.items():
            owner = kind.find(value, name) if value and kind.is_unique(name) else None
            if owner and owner is not record:
                return _conflict(owner)
        return None

    def _invalid(self, codes: dict[str, str], values: Values) -> Json:
        details = [
            {
                "code": code,
                "message": f'"{values.get(name, "")[:100]}" is not valid for {name} ({code})',
                "context": {"propertyName": [name]},
            }
            for name, code in codes.items()
        ]
        message = "Property values were not valid"
        if not self.details_in_message:
            return {"status": 400, "message": message, "errors": details}
        embedded = [
            {"isValid": False, "message": detail["message"], "error": code, "name": name}
            for detail, (name, code) in zip(details, codes.items(), strict=True)
        ]
        return {"status": 400, "message": f"{message}: {msgspec.json.encode(embedded).decode()}"}

    def _save(self, request: Request, kind: ObjectType, record: Record | None, values: Values) -> Json:
        if record:
            self._crm.update(kind, record, values, source="INTEGRATION")
        saved = record or self._crm.create(kind, values, source="INTEGRATION")
        self._crm.writes.append(Write(request.at, kind.id, saved.id, values, record is None))
        return _shown(kind, saved, [*values, *kind.index])


def _check_keys(operation: Operation, kind: ObjectType, inputs: list[Json]) -> None:
    """Faults that fail the whole batch, with trace ids or without."""
    if operation == "create":
        keys = [str(email).lower() for item in inputs if (email := item["properties"].get("email"))]
    else:
        keys = []
        for item in inputs:
            id_property = item["idProperty"] if operation == "upsert" else item.get("idProperty")
            _require_unique(kind, id_property)
            if operation == "update" and id_property == "email":
                raise refuse(400, "A batch update cannot identify records by email")
            keys.append(str(item["id"]).lower() if id_property == "email" else str(item["id"]))
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        message = f"Duplicate IDs found in batch input: {repeated}"
        raise refuse(400, message, context={"ids": repeated})


def _conflict(owner: Record) -> Json:
    return {"status": 409, "message": f"Record already exists. Existing ID: {owner.id}"}


def _require_unique(kind: ObjectType, id_property: str | None) -> None:
    if id_property and id_property != "hs_object_id" and not kind.is_unique(id_property):
        raise refuse(400, f"Property {id_property} is not a unique identifier of {kind.name}")


def _existing(kind: ObjectType, key: str, request: Request) -> Record:
    id_property = request.query.get("idProperty")
    _require_unique(kind, id_property)
    if record := kind.find(key, id_property):
        return record
    raise refuse(404, "Object not found")


def _requested(request: Request) -> list[str]:
    names = ",".join(request.query.getall("properties", []))
    return names.split(",") if names else DEFAULT_PROPERTIES


def _values(item: Json) -> Values:
    return {name: _as_text(value) for name, value in dict(item["properties"]).items()}


def _as_text(value: Any) -> str:
    if isinstance(value, dict | list):
        raise refuse(400, "Invalid input JSON: a property's value must be a string")
    if isinstance(value, str):
        return value
    return "" if value is None else msgspec.json.encode(value).decode()


def _shown(kind: ObjectType, record: Record, names: Iterable[str]) -> Json:
    properties = {name: record.properties.get(name) for name in names if name in kind.definitions}
    return {
        "id": record.id,
        "properties": properties | {"hs_object_id": record.id},
        "createdAt": iso(record.created_at),
        "updatedAt": iso(record.updated_at),
        "archived": False,
    }


def _not_found(kind: ObjectType, items: list[Json]) -> Json:
    context = {"ids": [str(item["id"]) for item in items]}
    if trace_ids := [item[TRACE_ID] for item in items if TRACE_ID in item]:
        context[TRACE_ID] = trace_ids
    return error_body(404, f"Some {kind.name} are deleted or do not exist", context=context)


def _passes(result: Json, **test: str) -> bool:
    values = {**result["properties"], "hs_object_id": result["id"]}
    value = values.get(test["propertyName"]) or ""
    if test["operator"] == "IN":
        return value.lower() in test["values"]
    if test["operator"] == "GT":
        return int(value) > int(test["value"])
    return test["operator"] == "CONTAINS_TOKEN" and fnmatchcase(value.lower(), test["value"])

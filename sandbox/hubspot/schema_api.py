"""Properties, custom object schemas and associations."""

import re

from sandbox.hubspot import schema
from sandbox.hubspot.crm import Crm
from sandbox.hubspot.replies import batch_inputs, batch_reply, error_body, refuse
from sandbox.service import Service
from sandbox.wire import Json, Reply, Request, json_reply

PROPERTIES = "/crm/properties/2026-09/{type}"
ASSOCIATIONS = "/crm/associations/2026-09/{from}/{to}"
BUILT_IN_ASSOCIATIONS = {("0-1", "0-2"): 279, ("0-2", "0-1"): 280}
MOST_UNIQUE_PROPERTIES = 10


class PropertiesApi:
    def __init__(self, service: Service, crm: Crm) -> None:
        self._crm = crm
        service.route("GET", "/crm-object-schemas/2026-09/schemas", self._schemas)
        service.route("POST", f"{PROPERTIES}/groups", self._create_group)
        service.route("GET", PROPERTIES, self._list)
        service.route("POST", PROPERTIES, self._create)
        service.route("POST", f"{PROPERTIES}/batch/create", self._create_batch)
        service.route("GET", f"{PROPERTIES}/{{name}}", self._read)
        service.route("PATCH", f"{PROPERTIES}/{{name}}", self._update)

    def _schemas(self, request: Request) -> Reply:
        results = [
            {
                "objectTypeId": kind.id,
                "name": kind.name,
                "requiredProperties": kind.required,
                "properties": list(kind.definitions.values()),
                "associations": [{"fromObjectTypeId": kind.id, "toObjectTypeId": "0-1"}],
            }
            for kind in self._crm.types.values()
            if kind.id.startswith("2-")
        ]
        return json_reply({"results": results})

    def _create_group(self, request: Request, type_name: str) -> Reply:
        groups, body = self._crm.type(type_name).groups, request.json
        group = {"name": body["name"], "label": body["label"]}
        if group["name"] in groups:
            raise refuse(409, f"The group {group['name']} already exists")
        groups.add(group["name"])
        return json_reply(group, 201)

    def _list(self, request: Request, type_name: str) -> Reply:
        asked = request.query.get("dataSensitivity", "non_sensitive")
        defined = self._crm.type(type_name).definitions.values()
        return json_reply({"results": [each for each in defined if each["dataSensitivity"] == asked]})

    def _create_batch(self, request: Request, type_name: str) -> Reply:
        return batch_reply([self._define(type_name, body) for body in batch_inputs(request)], [], status=201)

    def _create(self, request: Request, type_name: str) -> Reply:
        return json_reply(self._define(type_name, request.json), 201)

    def _define(self, type_name: str, body: Json) -> Json:
        kind, name = self._crm.type(type_name), body["name"]
        if name in kind.definitions:
            raise refuse(409, f"A property named {name} already exists")
        if not re.fullmatch(r"[a-z_][a-z0-9_]*", name):
            raise refuse(400, f"{name} is not a valid property name")
        if not (body["label"] and body["fieldType"]):
            raise refuse(400, "A property needs a label and a field type")
        if body["groupName"] not in kind.groups:
            raise refuse(400, f"The property group {body['groupName']} does not exist")
        options = {option["value"] for option in body.get("options", [])}
        if body["type"] == "bool" and options != {"true", "false"}:
            raise refuse(400, "A boolean property needs the options true and false")
        if body["type"] == "enumeration" and not options:
            raise refuse(400, "An enumeration needs at least one option")
        unique = sum(defined["hasUniqueValue"] for defined in kind.definitions.values())
        if body.get("hasUniqueValue") and unique >= MOST_UNIQUE_PROPERTIES:
            raise refuse(400, f"An object has at most {MOST_UNIQUE_PROPERTIES} unique properties")
        kind.definitions[name] = schema.definition(name, body["type"]) | body
        return kind.definitions[name]

    def _read(self, request: Request, type_name: str, name: str) -> Reply:
        return json_reply(self._defined(type_name, name))

    def _update(self, request: Request, type_name: str, name: str) -> Reply:
        defined = self._defined(type_name, name)
        defined |= request.json | {"name": name, "hasUniqueValue": defined["hasUniqueValue"]}
        return json_reply(defined)

    def _defined(self, type_name: str, name: str) -> Json:
        if defined := self._crm.type(type_name).definitions.get(name):
            return defined
        raise refuse(404, f"Unable to find property {name}")


class AssociationsApi:
    def __init__(self, service: Service, crm: Crm) -> None:
        self._crm = crm
        service.route("POST", f"{ASSOCIATIONS}/batch/associate/default", self._create_default)
        service.route("POST", f"{ASSOCIATIONS}/batch/create", self._create_labelled)
        service.route("POST", f"{ASSOCIATIONS}/batch/read", self._read)
        service.route("GET", f"{ASSOCIATIONS}/labels", self._labels)

    def _create_default(self, request: Request, from_name: str, to_name: str) -> Reply:
        # No batch limit is stated, so this takes the lowest one that HubSpot has elsewhere.
        pairs, errors = self._link(batch_inputs(request), from_name, to_name)
        label = self._label(from_name, to_name)
        spec = {"associationCategory": label["category"], "associationTypeId": label["typeId"]}
        results = [{"from": {"id": a}, "to": {"id": b}, "associationSpec": spec} for a, b in pairs]
        return batch_reply(results, errors)

    def _create_labelled(self, request: Request, from_name: str, to_name: str) -> Reply:
        inputs = batch_inputs(request, 2000)
        asked = {given["associationTypeId"] for item in inputs for given in item["types"]}
        if asked != {self._label(from_name, to_name)["typeId"]}:
            raise refuse(400, f"No such association from {from_name} to {to_name}: {asked}")
        pairs, errors = self._link(inputs, from_name, to_name)
        results = [{"fromObjectId": int(a), "toObjectId": int(b), "labels": []} for a, b in pairs]
        return batch_reply(results, errors, status=201)

    def _read(self, request: Request, from_name: str, to_name: str) -> Reply:
        types = [self._label(from_name, to_name)]
        results = [
            {
                "from": {"id": str(item["id"])},
                "to": [
                    {"toObjectId": int(other), "associationTypes": types}
                    for other in self._crm.associated(from_name, str(item["id"]), to_name)
                ],
            }
            for item in batch_inputs(request, 1000)
        ]
        return batch_reply(results, [])

    def _labels(self, request: Request, from_name: str, to_name: str) -> Reply:
        return json_reply({"results": [self._label(from_name, to_name)]})

    def _label(self, from_name: str, to_name: str) -> Json:
        ends = (self._crm.type(from_name).id, self._crm.type(to_name).id)
        if ends in BUILT_IN_ASSOCIATIONS:
            return {"category": "HUBSPOT_DEFINED", "typeId": BUILT_IN_ASSOCIATIONS[ends]}
        return {"category": "USER_DEFINED", "typeId": 41 if ends[0] < ends[1] else 42}

    def _link(
        self, inputs: list[Json], from_name: str, to_name: str
    ) -> tuple[list[tuple[str, str]], list[Json]]:
        source, target = self._crm.type(from_name), self._crm.type(to_name)
        pairs, errors = [], []
        for item in inputs:
            from_id, to_id = str(item["from"]["id"]), str(item["to"]["id"])
            start, end = source.find(from_id), target.find(to_id)
            if start and end:
                self._crm.associations.add((source.id, start.id, target.id, end.id))
                self._crm.associations.add((target.id, end.id, source.id, start.id))
                pairs.append((start.id, end.id))
            else:
                absent = to_id if start else from_id
                errors.append(error_body(404, f"No record {absent}", context={"ids": [absent]}))
        return pairs, errors

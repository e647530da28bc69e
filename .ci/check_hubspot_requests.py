"""Validates the requests that the tests made to the sandbox against HubSpot's OpenAPI files.

Usage: check_hubspot_requests.py SPEC_FOLDER REQUESTS_FILE (see docs/internals/extending.md).
Needs only jsonschema.
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jsonschema import Draft4Validator
from jsonschema.exceptions import best_match

Json = dict[str, Any]

NOT_CHECKED = {
    r"/crm/objects/.*/search": "its schema disagrees with HubSpot's own guide",
    r"/email/public/v1/.*|/automation/v[23]/.*|/oauth/v2/.*": "HubSpot publishes no schema",
    r"/automation/(v4/)?2027-03.*": "a successor that has no schema yet",
}


class Operation(NamedTuple):
    template: str
    definition: Json
    components: Json


def with_free_values(schema: Json) -> Json:
    """The files call a value of any type an object, even a step's `fields`, which HubSpot returns as text."""
    values = schema.get("additionalProperties")
    is_free = isinstance(values, dict) and values.get("type") == "object" and not values.get("properties")
    return schema | {"additionalProperties": True} if is_free else schema


def operations(folder: Path) -> Iterator[tuple[str, Operation]]:
    for file in sorted(folder.rglob("*.json")):
        spec = json.loads(file.read_bytes(), object_hook=with_free_values)
        for template, methods in spec.get("paths", {}).items():
            for method, definition in methods.items():
                yield method.upper(), Operation(template, definition, spec.get("components", {}))


def matching(path: str, candidates: list[Operation]) -> list[Operation]:
    """The most specific templates. Several files may describe one, each for a kind of record."""
    found = [each for each in candidates if re.fullmatch(re.sub(r"\{.+?\}", "[^/]+", each.template), path)]
    fewest = min((each.template.count("{") for each in found), default=0)
    return [each for each in found if each.template.count("{") == fewest]


def problems(request: Json, operation: Operation) -> Iterator[str]:
    def against(schema: Json, value: Any, name: str) -> Iterator[str]:
        for error in Draft4Validator({**schema, "components": operation.components}).iter_errors(value):
            cause = best_match([error])
            yield f"{name} {'.'.join(map(str, cause.absolute_path))}: {cause.message[-200:]}"

    segments = zip(operation.template.split("/"), request["path"].split("/"), strict=True)
    given = {("path", name[1:-1]): [value] for name, value in segments if name.startswith("{")}
    given |= {("query", name): values for name, values in request["query"].items()}
    for parameter in operation.definition.get("parameters", []):
        if values := given.pop((parameter["in"], parameter["name"]), None):
            yield from against(parameter["schema"], typed(values, parameter["schema"]), parameter["name"])
        elif parameter.get("required"):
            yield f"{parameter['name']} is required"
    yield from (f"{name} is not a parameter" for _, name in given)
    body = operation.definition.get("requestBody", {})
    if request["body"] is not None and not body:
        yield "takes no body"
    elif request["body"] is not None or body.get("required"):
        yield from against(body["content"]["application/json"]["schema"], request["body"], "body")


def typed(values: list[str], schema: Json) -> Any:
    if schema.get("type") == "array":
        return [typed([value], schema["items"]) for value in values]
    is_literal = schema.get("type") in ("integer", "boolean") and re.fullmatch(r"-?\d+|true|false", values[0])
    return json.loads(values[0]) if is_literal else values[0]


def main(folder: str, requests_file: str) -> int:
    by_method: dict[str, list[Operation]] = {}
    for method, operation in operations(Path(folder)):
        by_method.setdefault(method, []).append(operation)
    outcomes: Counter[tuple[str, str]] = Counter()
    for request in map(json.loads, set(Path(requests_file).read_text().splitlines())):
        method, path = request["method"], request["path"]
        skipped = next((why for pattern, why in NOT_CHECKED.items() if re.fullmatch(pattern, path)), "")
        found = [] if skipped else matching(path, by_method.get(method, []))
        wrong = min(
            (sorted(problems(request, each)) for each in found), key=len, default=["no such operation"]
        )
        outcome = f"not checked: {skipped}" if skipped else f"INVALID: {wrong[0]}" if wrong else "valid"
        outcomes[f"{method} {found[0].template if found else path}", outcome] += 1
    totals: Counter[str] = Counter()
    for (operation_name, outcome), count in sorted(outcomes.items()):
        print(f"{count:6}  {operation_name}  {outcome}")
        totals[outcome.partition(":")[0]] += count
    print(", ".join(f"{count} {outcome}" for outcome, count in totals.items()))
    return 1 if totals["INVALID"] or not totals["valid"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

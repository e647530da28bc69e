"""`--hubspot-requests FILE` keeps what the product asked of HubSpot, for .ci/check_hubspot_requests.py."""

import json
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--hubspot-requests", type=Path, help="Add each request to HubSpot to this file.")


@pytest.fixture(autouse=True)
def record_hubspot_requests(request):
    target = request.config.getoption("--hubspot-requests")
    if not target or "sandbox" not in request.fixturenames:
        yield
        return
    calls = request.getfixturevalue("sandbox").hubspot.requests
    yield
    with target.open("ab", buffering=0) as file:  # One write, since several processes may share the file.
        file.write("".join({_line(call) for call in calls}).encode())


def _line(call):
    query = {name: call.query.getall(name) for name in call.query}
    body = call.json if call.body else None
    return json.dumps({"method": call.method, "path": call.path, "query": query, "body": body}) + "\n"

import json
from types import SimpleNamespace

import httpx
import pytest

from sandbox import Sandbox
from sandbox.hubspot import scopes


class FakeApp:
    """Stands where the product would, giving the answers that a test lines up."""

    def __init__(self):
        self.calls = []
        self.answers = []

    def will_answer(self, status=200, **outputs):
        self.answers.append(httpx.Response(status, json={"outputFields": outputs}))

    def post(self, path, body, headers):
        self.calls.append(SimpleNamespace(path=path, body=body, json=json.loads(body), headers=headers))
        return self.answers.pop(0) if self.answers else httpx.Response(200, json={})


@pytest.fixture
def app():
    return FakeApp()


@pytest.fixture
def world(app):
    """A sandbox with no product behind it."""
    with Sandbox() as sandbox:
        sandbox.connect_in_process("https://ops.example.com", app.post)
        sandbox.hubspot.scopes = set(scopes.KNOWN)
        yield sandbox


@pytest.fixture
def client_for():
    with httpx.Client(trust_env=False, verify=False) as client:

        def configure(service, **headers):
            client.base_url, client.headers = service.url, headers
            return client

        yield configure


@pytest.fixture
def api(world, client_for):
    return client_for(world.hubspot, Authorization=f"Bearer {world.hubspot.token}")

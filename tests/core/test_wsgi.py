import httpx
import pytest
from django.db import connection

from config.wsgi import application
from throttling import views

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def machine(settings):
    settings.SPILLWAY_API_KEYS = ["key"]
    transport = httpx.WSGITransport(application)
    return httpx.Client(
        transport=transport, base_url="http://127.0.0.1", headers={"Authorization": "Bearer key"}
    )


def test_connection_goes_back_to_the_pool_after_a_call(machine):
    response = machine.post("/api/gate", json={"gate": "new", "contact_id": 1, "email": "ada@example.com"})

    assert response.json()["reason"] == "paused"
    assert connection.connection is None


def test_unknown_path_gets_404_and_a_crash_500(machine, monkeypatch):
    monkeypatch.setattr(views, "drip_delay", lambda **_: 1 / 0)

    assert machine.post("/api/nothing").status_code == 404
    assert machine.post("/api/drip", json={"contact_id": 1}).status_code == 500

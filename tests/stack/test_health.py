from datetime import timedelta

import httpx
import pytest
from django.utils import timezone

from config.wsgi import application
from core.models import Heartbeat
from tests.harness import wait_until
from tests.harness.environment import POSTGRES, REDIS

pytestmark = pytest.mark.django_db


def beat(**seconds_ago):
    for name, seconds in seconds_ago.items():
        Heartbeat.objects.create(name=name, seen_at=timezone.now() - timedelta(seconds=seconds))


@pytest.mark.parametrize(
    ("seconds_ago", "parts"),
    [
        ({"urgent": 20, "bulk": 60}, []),
        ({"urgent": 20, "bulk": 100}, ["worker:bulk"]),
        ({"bulk": 20}, ["worker:urgent"]),
        ({"urgent": 100, "bulk": 100}, ["beat", "worker:urgent", "worker:bulk"]),
    ],
)
def test_healthz_names_what_is_stale(client, seconds_ago, parts):
    beat(**seconds_ago)

    response = client.get("/healthz")

    assert (response.status_code, list(response.json()["problems"])) == (503 if parts else 200, parts)


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("server", "part"), [(POSTGRES, "database"), (REDIS, "redis")])
def test_healthz_names_a_server_that_is_down_and_recovers_with_it(server, part):
    # Django's test client would run the middleware that this path is served without.
    client = httpx.Client(transport=httpx.WSGITransport(application), base_url="http://127.0.0.1")
    beat(urgent=0, bulk=0)

    server.stop()
    try:
        during = client.get("/healthz")
    finally:
        server.start()

    assert (during.status_code, list(during.json()["problems"])) == (503, [part])
    wait_until(lambda: client.get("/healthz").status_code == 200)

import pytest
import redis
from django.db import connection

from tests.harness.environment import POSTGRES, REDIS


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    """pytest-django asks for this just before it creates the test database, so pure tests never wait."""
    with POSTGRES.in_use():
        yield
        connection.close_pool()


@pytest.fixture(scope="session")
def redis_client():
    with REDIS.in_use(), redis.Redis.from_url(REDIS.url) as client:
        yield client


@pytest.fixture
def empty_redis(redis_client):
    redis_client.flushall()


@pytest.fixture(autouse=True)
def redis_beside_the_database(request):
    """A test that asks for neither starts no server."""
    if request.node.get_closest_marker("django_db") or {"db", "transactional_db"} & set(request.fixturenames):
        request.getfixturevalue("empty_redis")

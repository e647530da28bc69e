import gc
import math
from types import SimpleNamespace

import hypothesis
import pytest

from core import credentials
from portal import callers

pytest_plugins = [
    "tests.harness.servers",
    "tests.harness.sandbox",
    "tests.harness.recording",
    "tests.harness.browser",
    "tests.harness.logins",
    "tests.harness.locks",
]

hypothesis.settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[hypothesis.HealthCheck.function_scoped_fixture, hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("repeatable")


def pytest_collection_finish():
    """The code and the tests are no garbage, and walking them again and again took a sixth of the time."""
    gc.freeze()


@pytest.fixture(autouse=True)
def quick_password_hashing(settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


@pytest.fixture(autouse=True)
def no_credentials_from_another_test():
    credentials.stored.forget()


@pytest.fixture(autouse=True)
def no_requests_from_another_test(monkeypatch):
    monkeypatch.setattr(callers, "recent", callers.RecentRequests())


@pytest.fixture(autouse=True)
def key_checked_already(monkeypatch):
    """Or a count of queries would depend on when it was last checked."""
    monkeypatch.setattr("core.readiness._ready_until", math.inf)


@pytest.fixture(autouse=True)
def clock_may_be_moved(monkeypatch):
    watch = SimpleNamespace(check=lambda: None, confirm=lambda now: None, has_jumped=lambda: False)
    monkeypatch.setattr("core.clock_watch.watch", watch)

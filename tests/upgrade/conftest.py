import pytest
import time_machine
from django.core.management import call_command
from django.test import override_settings

from tests.upgrade import outside
from tests.upgrade.databases import connected_to, count_rows, database, from_backup, load_release
from tests.upgrade.installation import Console, Workers

SECRET_KEY = from_backup("secret_keys").decode()


@pytest.fixture
def quick_password_hashing():
    """The stored passwords need the real hashers."""


@pytest.fixture(scope="session")
def migrated(django_db_modify_db_settings, django_db_blocker):
    """Migrates the release's database once, and gives its tables from before and after."""
    with database("migrated") as name:
        load_release(name)
        with (
            django_db_blocker.unblock(),
            connected_to(name),
            override_settings(SECRET_KEY=SECRET_KEY),
            time_machine.travel(outside.NOW),
        ):
            before = count_rows()
            call_command("migrate", verbosity=0)
            after = count_rows()
        yield before, after


@pytest.fixture
def clock():
    with time_machine.travel(outside.NOW) as traveller:
        yield traveller


@pytest.fixture
def db(migrated, django_db_blocker, settings, clock):
    """In place of pytest-django's: a copy of the migrated database, in which commits are real."""
    settings.SECRET_KEY = SECRET_KEY
    with database("upgraded", copy_of="migrated") as name, django_db_blocker.unblock(), connected_to(name):
        yield


@pytest.fixture
def sandbox(sandbox, monkeypatch):
    outside.resolve_to(sandbox, monkeypatch)
    outside.recreate(sandbox)
    return sandbox


@pytest.fixture
def workers(sandbox, clock, monkeypatch):
    return Workers(sandbox, clock, monkeypatch)


@pytest.fixture
def operator(sandbox):
    return Console("operator")

"""Databases of the tests' own, beside the one that pytest-django makes."""

import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
from django.contrib.contenttypes.models import ContentType
from django.db import connection

from tests.harness.environment import POSTGRES

RELEASE = Path(__file__).parent / "0.1.0"
BACKUP = RELEASE / "backup.tar"


def from_backup(member):
    with tarfile.open(BACKUP) as archive:
        return archive.extractfile(member).read()


@contextmanager
def database(name, *, copy_of="template0"):
    with psycopg.connect(POSTGRES.url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name} TEMPLATE {copy_of}")
        try:
            yield name
        finally:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def connected_to(name):
    """Django uses that database, on every thread."""
    before = connection.settings_dict["NAME"]
    _connect(name)
    try:
        yield
    finally:
        _connect(before)


def _connect(name):
    connection.close()
    connection.close_pool()
    connection.settings_dict["NAME"] = name
    ContentType.objects.clear_cache()


def load_release(name):
    """The database as the release left it. Not by `spillway restore`, since an upgrade is no restore."""
    with psycopg.connect(POSTGRES.url) as server:
        [programs] = server.execute("SELECT setting FROM pg_config WHERE name = 'BINDIR'").fetchone()
    command = [Path(programs, "pg_restore"), "--single-transaction", f"--dbname={POSTGRES.url_of(name)}"]
    subprocess.run(command, input=from_backup("database.dump"), check=True)


def count_rows():
    """Each table's name and row count, by the id that it keeps when it is renamed."""
    with connection.cursor() as cursor:
        tables = cursor.execute("SELECT relid, relname FROM pg_stat_user_tables").fetchall()
        return {
            oid: (name, cursor.execute(f'SELECT count(*) FROM "{name}"').fetchone()[0])
            for oid, name in tables
        }

"""A backup is one tar file: a PostgreSQL dump, and the keys that decrypt the secrets in it."""

import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

from django.conf import settings
from django.db import connection
from psycopg.conninfo import make_conninfo

from runtime.errors import StackError
from runtime.home import current_home, secret_key_file
from runtime.programs import find_postgres

DUMP = "database.dump"
KEYS = "secret_keys"  # One a line: SECRET_KEY, then SECRET_KEY_FALLBACKS.


def back_up(*, to: Path) -> None:
    """Safe while Spillway runs. `to` is replaced only by a finished backup."""
    with tempfile.TemporaryDirectory(dir=to.parent, prefix=".spillway-") as name:
        folder = Path(name)
        _run_client("pg_dump", "--format=custom", f"--file={folder / DUMP}")
        (folder / KEYS).write_text("\n".join(_keys_in_use()))
        draft = folder / "backup.tar"
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                for member in (KEYS, DUMP):
                    (folder / member).chmod(0o600)
                    archive.add(folder / member, arcname=member)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(to)


def restore(*, source: Path) -> None:
    """All or nothing, and only into an empty database, so that it can never destroy data."""
    if connection.introspection.table_names():
        raise StackError(
            "The database is not empty. Restore into a new SPILLWAY_HOME, or set DATABASE_URL to a new one."
        )
    with tempfile.TemporaryDirectory(prefix="spillway-") as name:
        folder = Path(name)
        try:
            with tarfile.open(source) as archive:
                for member in (KEYS, DUMP):
                    archive.makefile(archive.getmember(member), folder / member)
        except (tarfile.TarError, KeyError) as error:
            raise StackError(f"{source} is not a complete Spillway backup.") from error
        _adopt_keys((folder / KEYS).read_text().splitlines(), source=source)
        _run_client("pg_restore", "--single-transaction", "--no-owner", "--no-privileges", str(folder / DUMP))


def _keys_in_use() -> list[str]:
    return [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS]


def _adopt_keys(needed: list[str], *, source: Path) -> None:
    """Replace a generated key with the backup's. Keys from the environment are the administrator's to set."""
    key_file = secret_key_file(current_home())
    is_generated = key_file.exists() and key_file.read_text().strip() == settings.SECRET_KEY
    available = [needed[0], *settings.SECRET_KEY_FALLBACKS] if is_generated else _keys_in_use()
    if not set(needed) <= set(available):
        raise StackError(
            "The backup's secrets were encrypted with other keys. Set SECRET_KEY to the first line of "
            f"`tar -xOf {source} {KEYS}`, and SECRET_KEY_FALLBACKS to any further lines."
        )
    if is_generated:
        key_file.write_text(needed[0])


def _run_client(program: str, *arguments: str) -> None:
    parameters = connection.get_connection_params()
    # In the environment, where other users cannot read it as they can a command line.
    password = {"PGPASSWORD": parameters.pop("password")} if "password" in parameters else {}
    address = make_conninfo(
        **{name: str(value) for name, value in parameters.items() if isinstance(value, str | int)}
    )
    path = find_postgres(program, version=str(connection.pg_version // 10_000))  # type: ignore[attr-defined]
    result = subprocess.run(
        [path, "--no-password", f"--dbname={address}", *arguments],
        env=os.environ | password,
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise StackError(f"{program} failed: {result.stderr.strip()}")

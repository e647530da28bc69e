import os
import pwd
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import psycopg

from runtime.errors import StackError
from runtime.programs import find_postgres
from runtime.server import PrivateServer

ROLE = DATABASE = "spillway"
CHARACTER_TYPES = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
SETTINGS = {
    "listen_addresses": "",
    # Relative to the data folder, whose permissions are what keeps other users out.
    "unix_socket_directories": ".",
    "unix_socket_permissions": "0700",
    "max_connections": "250",  # A dozen processes with full pools.
    "max_wal_size": "2GB",
    "random_page_cost": "1.1",  # Solid-state disks.
    "jit": "off",  # Compiling takes longer than any of our queries.
    "timezone": "UTC",
    "log_checkpoints": "off",
    # A failed statement's text and details can hold contacts' data, which erasure cannot reach.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
}
NOT_DURABLE = {"fsync": "off", "full_page_writes": "off"}


class Postgres(PrivateServer):
    name = "postgres"
    variable = "DATABASE_URL"
    stop_signal = signal.SIGINT  # Its "fast" shutdown, which does not wait for clients.
    crash_signal = signal.SIGQUIT  # Its "immediate" shutdown: the next start is a crash recovery.

    def __init__(self, home: Path, *, durable: bool = True) -> None:
        super().__init__(home)
        self.durable = durable

    @property
    def url(self) -> str:
        return self.url_of(DATABASE)

    def url_of(self, database: str) -> str:
        return f"postgresql://{ROLE}@/{database}?host={self.socket_folder}&port=5432"

    def _spawn(self, *, log: IO[str], keep_open: int) -> subprocess.Popen[bytes]:
        if not self.folder.exists():
            self._create_cluster(log)
        version = (self.folder / "PG_VERSION").read_text().strip()
        program = find_postgres("postgres", version=version)
        settings = SETTINGS if self.durable else SETTINGS | NOT_DURABLE
        options = [f"--{name}={value}" for name, value in settings.items()]
        return _spawn_in(self.folder, program, options, log=log, keep_open=[keep_open])

    def _create_cluster(self, log: IO[str]) -> None:
        # Built aside and then renamed, so that an interrupted first start leaves no half cluster.
        draft = self.folder.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        if os.geteuid() == 0:
            account = _unprivileged_account()
            os.chown(draft, account.pw_uid, account.pw_gid)
        options = [f"--username={ROLE}", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        options += [f"--lc-ctype={CHARACTER_TYPES}", *([] if self.durable else ["--no-sync"])]
        with _spawn_in(draft, find_postgres("initdb"), options, log=log) as initdb:
            if initdb.wait():
                raise StackError(f"PostgreSQL could not create its data folder. See {self.log}.")
        draft.rename(self.folder)

    def _is_ready(self) -> bool:
        try:
            with psycopg.connect(self.url_of("postgres"), autocommit=True) as connection:
                query = "SELECT 1 FROM pg_database WHERE datname = %s"
                if not connection.execute(query, [DATABASE]).fetchone():
                    connection.execute(f"CREATE DATABASE {DATABASE}")
        except psycopg.OperationalError:
            return False
        return True


def _unprivileged_account() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


def _spawn_in(
    data: Path, program: str, options: list[str], *, log: IO[str], keep_open: Sequence[int] = ()
) -> subprocess.Popen[bytes]:
    """Run a PostgreSQL program on a data folder. It refuses root, so root lends it the folder."""
    as_root = os.geteuid() == 0
    owner = data.stat()
    descriptor = os.open(data, os.O_RDONLY)
    # The folder's owner may be barred from its parents (/root), but not from an open descriptor.
    path = f"/proc/self/fd/{descriptor}" if as_root and sys.platform == "linux" else str(data)
    try:
        return subprocess.Popen(
            [program, "-D", path, *options],
            user=owner.st_uid if as_root else None,
            group=owner.st_gid if as_root else None,
            extra_groups=[] if as_root else None,
            cwd="/",
            env={"LC_ALL": "C", "PATH": os.defpath},
            umask=0o077,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[descriptor, *keep_open],
            start_new_session=True,
        )
    finally:
        os.close(descriptor)

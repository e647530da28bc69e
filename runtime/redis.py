import signal
import socket
import subprocess
from typing import IO

from runtime.home import make_private_folder
from runtime.programs import find_redis
from runtime.server import PrivateServer

SOCKET = "redis.sock"
SETTINGS = {
    "port": "0",
    "unixsocket": SOCKET,
    "unixsocketperm": "700",
    "save": "",  # Nothing in Redis needs to outlive it.
    "loglevel": "warning",
}


class Redis(PrivateServer):
    name = "redis"
    variable = "REDIS_URL"
    stop_signal = signal.SIGTERM
    crash_signal = signal.SIGKILL

    @property
    def url(self) -> str:
        return f"unix://{self.socket_folder / SOCKET}"

    def _spawn(self, *, log: IO[str], keep_open: int) -> subprocess.Popen[bytes]:
        make_private_folder(self.folder)
        options = [word for name, value in SETTINGS.items() for word in (f"--{name}", value)]
        return subprocess.Popen(
            [find_redis(), *options],
            cwd=self.folder,
            env={"LC_ALL": "C"},
            umask=0o077,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[keep_open],
            start_new_session=True,
        )

    def _is_ready(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket_folder / SOCKET)) == 0

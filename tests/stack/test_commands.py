"""The commands as a user meets them: real processes on private servers."""

import signal
import socket
import stat

import httpx
import pytest

from runtime.ports import LOOPBACK, free_port, require_free_port
from runtime.postgres import Postgres
from runtime.processes import wait_until_healthy
from runtime.redis import Redis
from tests.harness.commands import spillway, spillway_running

STORE_SECRET = """
from core.secrets import encrypt
Group.objects.create(name=encrypt("hunter2"))
"""
READ_SECRET = """
from core.secrets import decrypt
print(decrypt(Group.objects.latest("pk").name))
"""


def test_up_then_backup_then_restore_elsewhere(tmp_path):
    home, new_home, backup, port = tmp_path / "old", tmp_path / "new", tmp_path / "backup.tar", free_port()

    with spillway_running("up", "--port", port, home=home) as up:
        url = f"http://{LOOPBACK}:{port}"
        wait_until_healthy(url)
        assert spillway("shell", "-c", STORE_SECRET, home=home).returncode == 0
        assert spillway("backup", backup, home=home).returncode == 0
        assert httpx.get(f"{url}/healthz", timeout=30).is_success, (
            "A one-off command stopped a server that `up` was using."
        )
        up.send_signal(signal.SIGINT)
        assert up.wait(60) == 0
    require_free_port(port)
    assert (Postgres(home).pid, Redis(home).pid) == (None, None)
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600

    with Postgres(new_home).in_use():
        assert "other keys" in spillway("restore", backup, home=new_home, SECRET_KEY="another").stderr
        assert spillway("restore", backup, home=new_home).returncode == 0
        assert spillway("shell", "-v0", "-c", READ_SECRET, home=new_home).stdout == "hunter2\n"
        assert "not empty" in spillway("restore", backup, home=new_home).stderr


@pytest.mark.parametrize("command", ["up", "web"])
def test_a_busy_port_is_named(tmp_path, command):
    unused = {"DATABASE_URL": Postgres(tmp_path).url, "REDIS_URL": Redis(tmp_path).url}
    with socket.create_server((LOOPBACK, 0)) as other:
        port = other.getsockname()[1]
        result = spillway(command, "--port", port, home=tmp_path, **unused)

    assert result.returncode == 1
    assert result.stderr.startswith(f"Port {port} is already in use.")

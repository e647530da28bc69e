"""Installs Spillway away from the checkout and checks that `up` and `demo` work there.

It checks a wheel built from the checkout, or the pip requirement given, such as git+file:///path.
"""

import os
import re
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from runtime.environment import forget_outside_world
from runtime.ports import LOOPBACK, free_port
from runtime.processes import wait_until_healthy
from runtime.signals import interrupt_on_termination

CHECKOUT = Path(__file__).resolve().parent.parent


def install(requirement: str | None, folder: Path) -> Path:
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    if requirement is None:
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT], check=True)
        requirement = str(next(folder.glob("spillway-*.whl")))
    venv.create(folder / "venv")
    target = ["--python", str(folder / "venv/bin/python")]
    pins = ["--requirement", str(CHECKOUT / "requirements.txt")]
    subprocess.run([*pip, *target, "install", *pins, requirement], check=True)
    return folder / "venv/bin/spillway"


@contextmanager
def running(spillway: Path, *, folder: Path) -> Iterator[httpx.Client]:
    port = free_port()
    url = f"http://{LOOPBACK}:{port}"
    with subprocess.Popen(
        [spillway, "up", f"--port={port}"], cwd=folder, stdin=subprocess.DEVNULL
    ) as process:
        try:
            wait_until_healthy(url)
            with httpx.Client(base_url=url, timeout=30) as client:
                yield client
        finally:
            process.terminate()
    if process.returncode:
        sys.exit(f"`spillway up` ended with status {process.returncode}.")


def check_pages(client: httpx.Client) -> None:
    page = client.get("/admin/login/").raise_for_status().text
    files = set(re.findall(r'"(/static/[^"]+)"', page))
    if not any(file.startswith("/static/console/") for file in files):
        sys.exit("The login page links to none of the console's static files.")
    for file in files:
        client.get(file).raise_for_status()


def main(requirement: str | None = None) -> None:
    interrupt_on_termination()
    with tempfile.TemporaryDirectory(prefix="spillway-install-") as name:
        folder = Path(name)
        spillway = install(requirement, folder)
        forget_outside_world()
        os.environ["SPILLWAY_HOME"] = str(folder / "home")
        os.environ.pop("PYTHONPATH", None)
        with running(spillway, folder=folder) as client:
            check_pages(client)
        demo = [str(spillway), "demo", "--quick", "--exit", f"--port={free_port()}"]
        subprocess.run(demo, cwd=folder, stdin=subprocess.DEVNULL, check=True)
    print("The installed package works.")


if __name__ == "__main__":
    main(*sys.argv[1:])

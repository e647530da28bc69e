import errno
import socket

from runtime.errors import StackError

LOOPBACK = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def require_free_port(port: int, *, host: str = LOOPBACK) -> None:
    """granian would quietly share a port with another granian, so ask before starting it."""
    if not 0 < port < 2**16:
        raise StackError(f"A port is a number from 1 to 65535, not {port}.")
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StackError(
                f"Port {port} is already in use. Stop the program that has it, or choose another with --port."
            ) from error
        raise StackError(f"Cannot listen on {host}, port {port}: {error.strerror}") from error

"""A real Prefect server on loopback, as one child process. A throw-away one fires no schedule."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from drnflow.errors import DrnflowError

_HOST = "127.0.0.1"
_USUAL_PORT = 4200
_START_SECONDS = 180


@contextmanager
def local_server(log: Path) -> Iterator[tuple[str, "subprocess.Popen[bytes]"]]:
    """Yield the API's address and the process, and stop it afterwards."""
    listener = _listen()
    port = listener.getsockname()[1]
    api = f"http://{_HOST}:{port}/api"
    command = [sys.executable, "-m", "uvicorn", "--factory", "prefect.server.api.server:create_app"]
    command += ["--fd", str(listener.fileno()), "--log-level", "warning"]
    # Its own UI is all that may call it from a browser; by default any web page could.
    origins = {"PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"http://{_HOST}:{port}"}
    log.parent.mkdir(parents=True, exist_ok=True)
    with listener, log.open("wb") as output:
        server = subprocess.Popen(
            command,
            env=origins | os.environ | {"PREFECT_API_URL": api},
            pass_fds=[listener.fileno()],
            stdout=output,
            stderr=output,
            process_group=0,  # so that Ctrl-C stops the schedule first, while it can still say so
        )
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not _answers(api):
            if server.poll() is not None or time.monotonic() > deadline:
                raise DrnflowError(f"The local Prefect server did not start. See {log}.")
            time.sleep(0.2)
        yield api, server
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(15)
        server.kill()
        server.wait()


def _listen() -> socket.socket:
    """The port is taken here and handed on, or two servers that start together would share one."""
    try:
        listener = socket.create_server((_HOST, _USUAL_PORT))
    except OSError:
        listener = socket.create_server((_HOST, 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _answers(api: str) -> bool:
    try:
        return httpx.get(f"{api}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False

"""The local Prefect server's own process. `local_server` starts it, with its settings.

It prints its address, and then lives as long as its standard input stays open. The system closes
that pipe when the parent ends, however it ends, so not even a kill leaves a server behind.
"""

import gc
import os
import signal
import socket
import sys
import threading
import time

HOST = "127.0.0.1"
STOP_SECONDS = 15


def listen(wanted_port: int) -> socket.socket:
    """Take the port before the slow start, or two servers that start together would share it."""
    try:
        listener = socket.create_server((HOST, wanted_port))
    except OSError:
        listener = socket.create_server((HOST, 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _stop_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    signal.raise_signal(signal.SIGTERM)
    time.sleep(STOP_SECONDS)
    os._exit(1)


def main(wanted_port: int, throw_away: bool) -> None:
    listener = listen(wanted_port)
    address = f"http://{HOST}:{listener.getsockname()[1]}"
    print(address, flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # nobody reads on, so the rest is logged
    threading.Thread(target=_stop_with_parent, daemon=True).start()

    os.environ["PREFECT_API_URL"] = f"{address}/api"
    os.environ["PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS"] = address  # its own UI, and no other page
    gc.set_threshold(50_000)  # at Python's 700, collecting garbage takes a fifth of the start
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=throw_away)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    main(int(sys.argv[1]), throw_away=sys.argv[2] == "True")

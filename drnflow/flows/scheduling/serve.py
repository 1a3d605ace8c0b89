"""Serving the daily flow on a schedule."""

from drnflow.flows.prefect_flows import daily_flow, prefect_session  # isort: skip

import hashlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from prefect.schedules import Cron, Schedule
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings
from prefect.types.entrypoint import EntrypointType

from drnflow.data.markets import current_time, find_market
from drnflow.errors import InputError
from drnflow.flows.scheduling.cron import after_last_close
from drnflow.flows.scheduling.local_server import local_server
from drnflow.flows.steps.resolve_settings import Request, require_targets, resolve
from drnflow.settings import Settings
from drnflow.store.folder import RunFolder


def serve_schedule(settings: Settings, cron: str | None, announce: Callable[[str], None]) -> None:
    """Run the daily flow until a signal stops it. Faults in the settings are refused first."""
    folder = RunFolder(settings.out)
    settings = resolve(Request(settings), folder.manifest(), bool(folder.parts("forecasts")))
    settings = settings.replace(out=folder.path.absolute())
    schedule = _schedule(settings, cron)
    for path in (*settings.prices.values(), *settings.members.values()):
        if not path.exists():
            raise InputError(f"{path} does not exist. Check --prices and --members.")

    with ExitStack() as stack:
        prefect = get_current_settings()
        address, log = prefect.ui_url, prefect.home / "drnflow-server.log"
        if not prefect.api.url:
            announce("Starting a local Prefect server...")
            api, server = stack.enter_context(local_server(log))
            stack.enter_context(temporary_settings({PREFECT_API_URL: api}))
            address = api.removesuffix("/api")
            stopping = threading.Event()
            stack.callback(stopping.set)
            threading.Thread(target=_exit_with, args=[server, stopping, log], daemon=True).start()
        stack.enter_context(prefect_session())
        announce(f"Forecasting into {settings.out} at '{schedule.cron}', {schedule.timezone} time.")
        announce(f"Prefect UI: {address}")
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        daily_flow.serve(
            _deployment_name(settings),
            schedule=schedule,
            parameters={"settings": settings.model_dump(mode="json", exclude_unset=True)},
            limit=1,
            print_starting_message=False,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )


def _schedule(settings: Settings, cron: str | None) -> Schedule:
    require_targets(settings)
    markets = {name: find_market(name, settings.calendar) for name in settings.markets}
    now = current_time()
    usual, zone = after_last_close(markets[settings.targets[0]], list(markets.values()), now)
    try:
        return Cron(cron or usual, timezone=zone)
    except ValueError:
        raise InputError(f"--cron cannot be '{cron}'. Give five fields, as in '{usual}'.") from None


def _deployment_name(settings: Settings) -> str:
    """One deployment a folder, so that two schedules on a server do not replace each other."""
    return f"{settings.targets[0]}-{hashlib.sha256(bytes(settings.out)).hexdigest()[:8]}"


def _exit_with(server: "subprocess.Popen[bytes]", stopping: threading.Event, log: Path) -> None:
    """Without its server the schedule would never fire, so exit and let a supervisor restart."""
    server.wait()
    if not stopping.is_set():
        print(f"drnflow: The local Prefect server stopped. See {log}.", file=sys.stderr, flush=True)
        os._exit(1)  # an orderly stop would spend a minute calling that server

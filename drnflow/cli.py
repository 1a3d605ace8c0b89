"""The command line: its options, and failures as one message. The work is in `commands`."""

import argparse
import gc
import os
import re
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NoReturn, get_origin

from drnflow.errors import DrnflowError, InputError, command_line
from drnflow.progress import notify
from drnflow.reports import risk_command as risk
from drnflow.settings import CUMULATIVE_DEFAULTS, OF_HOLDINGS, Settings
from drnflow.version import __version__

_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
_EVERY = set(Settings.model_fields)
# Each command's summary, and the settings that it takes as options.
_COMMANDS: dict[str, tuple[str, Collection[str]]] = {
    "demo": (
        "backtest and forecast simulated markets, through Prefect",
        {"out", "seed", "cumulative", "report"},
    ),
    "ingest": ("fetch or read closes into DIR/prices", _EVERY - {"overwrite", "dask", "drop"}),
    "backtest": ("forecast every test day in history, and score the forecasts", _EVERY),
    "forecast": ("bring DIR up to date, and print the newest forecast", _EVERY - {"overwrite"}),
    "schedule": ("run forecast every trading day", _EVERY - {"overwrite", "dask", "end", "drop"}),
    "sweep": ("backtest a grid of settings, and compare them", _EVERY - {"report", "drop"}),
    "risk": (risk.SUMMARY, OF_HOLDINGS),
    "report": ("write DIR/report.html again, and print all that it says", ()),
    "members": ("print a market's member list as CSV, to edit for --members", {"out", "tickers"}),
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # As from Python 3.14, -10% is a value and not an option.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="drnflow",
        description="Forecast the distribution of returns across a stock index's constituents.",
    )
    parser.add_argument("--version", action="version", version=f"drnflow {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands = {}
    for name, (summary, options) in _COMMANDS.items():
        command = commands[name] = subparsers.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS
        )
        if "prices" in options and name != "sweep":
            command.add_argument("--config", type=Path, metavar="FILE.toml", help="read settings")
        for option in Settings.model_fields:
            if option in options:
                _add_setting(command, option, name)
    risk.add_arguments(commands["risk"])
    commands["forecast"].add_argument(
        "--as-of",
        metavar="DATE[..DATE]",
        help="replay the run of that date's evening, or of each evening in a span",
    )
    commands["schedule"].add_argument(
        "--cron",
        metavar="EXPR",
        help="when to run, in the time zone of the market that closes last (default: 45 minutes "
        "after that close, on the targets' weekdays)",
    )
    commands["schedule"].add_argument(
        "--pool", metavar="NAME", help="leave the runs to this Prefect work pool, and exit"
    )
    commands["sweep"].add_argument("grid", type=Path, metavar="FILE.toml", help="the sweep")
    commands["report"].add_argument("folder", type=Path, metavar="DIR", help="the run folder")
    commands["members"].add_argument("market", metavar="NAME", help="such as ftse100")
    return parser


def _add_setting(command: argparse.ArgumentParser, name: str, command_name: str) -> None:
    """An option for a field of `Settings`, whose description and default make its help."""
    field = Settings.model_fields[name]
    flag = "--" + name.replace("_", "-")
    default, text = field.default, field.description
    if isinstance(default, bool):
        action = argparse.BooleanOptionalAction if default else "store_true"
        command.add_argument(flag, action=action, help=text)
        return
    if name == "out" and command_name in ("demo", "sweep"):
        default = f"runs/{command_name}"
    if default not in (None, (), {}):
        shown = _as_typed(default)
        if name in CUMULATIVE_DEFAULTS:
            shown = f"{shown}; with --cumulative, {_as_typed(CUMULATIVE_DEFAULTS[name])}"
        text = f"{text} (default: {shown})"
    repeats = get_origin(field.annotation) in (dict, tuple) or name == "target"
    command.add_argument(
        flag,
        action="append" if repeats else "store",
        metavar=field.json_schema_extra["placeholder"],  # type: ignore[index, arg-type]
        help=f"{text}; repeatable" if isinstance(default, dict) else text,
    )


def _as_typed(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _settings(arguments: dict[str, Any]) -> Settings:
    """Take the settings out of `arguments`. An option wins over the same key in --config."""
    values = {}
    for name in _EVERY & set(arguments):
        typed = arguments.pop(name)
        values[name] = _joined(name, typed) if isinstance(typed, list) else typed
    settings = Settings(**values)
    config = arguments.pop("config", None)
    return Settings.from_toml(config).overridden_by(settings) if config else settings


def _joined(option: str, texts: Sequence[str]) -> str | dict[str, Any]:
    """The value of an option that may be repeated: a list, or a value for each name."""
    field = Settings.model_fields[option]
    if not isinstance(field.default, dict):
        return ",".join(texts)
    pairs: dict[str, str] = {}
    for text in texts:
        name, _, value = text.partition("=")
        if not value or (option == "options" and "." not in name):
            form = field.json_schema_extra["placeholder"]  # type: ignore[index]
            raise InputError(f"--{option} takes {form}; it got '{text}'.")
        if pairs.setdefault(name, value) != value:
            raise InputError(f"--{option} names '{name}' twice. Give it once.")
    if option != "options":
        return pairs
    # Each of a model's options is named MODEL.OPTION.
    by_model: dict[str, dict[str, str]] = {}
    for name, value in pairs.items():
        model, _, key = name.rpartition(".")
        by_model.setdefault(model, {})[key] = value
    return by_model


def _run(command: str, arguments: dict[str, Any]) -> None:
    if command == "risk":  # it only reads, so it need not wait for the jobs' imports
        of_holdings = {name: arguments.pop(name) for name in OF_HOLDINGS if name in arguments}
        risk.run(_settings(of_holdings), **arguments)
        return
    settings = _settings(arguments)
    if command != "schedule":
        # Prefect would print every change of state, and a traceback beside our one message.
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    from drnflow import commands

    getattr(commands, command)(settings, **arguments)


@command_line()
def main(argv: Sequence[str] | None = None) -> int:
    """Exit status 0 on success, 2 for bad input or settings, and 1 for any other failure."""
    try:
        known, unknown = build_parser().parse_known_args(argv)
        arguments = vars(known)
        if unknown:
            raise InputError(f"Unknown option {unknown[0]}. See `drnflow {known.command} --help`.")
        _run(arguments.pop("command"), arguments)
    except BrokenPipeError:  # whoever was reading, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        notify("interrupted. Run it again to carry on.")
        return 130
    except Exception as error:
        if os.environ.get("DRNFLOW_DEBUG"):
            raise
        notify(_describe(error))
        return 2 if isinstance(error, InputError) else 1
    return 0


def run_process() -> NoReturn:
    """`main`, for a process that ends with it."""
    sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    # Most objects are the libraries', and live to the end. Searching them for garbage, every few
    # hundred allocations and again at exit, would take a tenth of a daily run.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    status = main()
    gc.freeze()
    sys.exit(status)


def _describe(error: Exception) -> str:
    if isinstance(error, DrnflowError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}. Check the disk's free space and permissions, and run it again."
    return f"{type(error).__name__}: {error}. Set DRNFLOW_DEBUG=1 to see where it happened."

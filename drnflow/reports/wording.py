"""The phrases that the verdict, the charts and the page share."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

KIND_NAMES = {"backtest": "backtest", "live": "live record", "caught_up": "caught-up record"}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def ahead(horizon: int) -> str:
    return f"{counted(horizon, 'day')} ahead"


def percent(share: float, sign: str = "") -> str:
    """With a second decimal where one would hide the size."""
    return f"{share:{sign}.{2 if abs(share) < 0.01 else 1}%}"


def joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def sampled(words: Sequence[str], most: int = 5) -> str:
    """The first few of a list, and how many more there are."""
    rest = len(words) - most
    return joined([*words[:most], f"{rest:,} more"] if rest > 1 else words)


def shown(value: Any, form: str = "") -> str:
    """A missing value is left blank."""
    return "" if pd.isna(value) else format(value, form)


def day(date: Any) -> str:
    return shown(date, "%Y-%m-%d")


def p_value(chance: float) -> str:
    return "<0.001" if chance < 0.001 else shown(chance, ".3f")


def money(amount: float, currency: str | None = None) -> str:
    return f"{amount:+,.0f} {currency or ''}".strip()


def period(horizon: int, end: Any) -> str:
    return f"the {f'{horizon} trading days' if horizon > 1 else 'trading day'} to {day(end)}"

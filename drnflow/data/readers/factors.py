"""Adjust closes by the factors that research databases give beside them."""

import numpy as np
import pandas as pd

from drnflow.data.readers import names

_BY_RANK: dict[int | None, str] = {0: "divided by", 1: "multiplied by"}  # in names.FACTORS
_CLEARLY = 0.1  # in log returns: less than any split, and more than a day's chance


def apply_factors(
    closes: pd.DataFrame, factors: pd.DataFrame, title: str, notes: list[str]
) -> tuple[pd.DataFrame, bool]:
    """The adjusted closes, and whether that covers every stock.

    Vendors differ in what a factor means. The convention that `title` implies holds, unless
    another leaves clearly smaller moves.
    """
    given = factors.where(factors > 0).transform(np.log)
    running = given.ffill().bfill().fillna(0.0).to_numpy()
    events = given.fillna(0.0).to_numpy()
    later = events[::-1].cumsum(axis=0)[::-1] - events
    scales = {
        "divided by": -running,
        "multiplied by": running,
        "divided by each later": -later,
        "multiplied by each later": later,
        "": np.zeros_like(running),
    }
    logs = np.log(closes.where(closes > 0).to_numpy())
    sizes = {
        way: np.nansum(pd.DataFrame(logs + scale).ffill().diff().abs())
        for way, scale in scales.items()
    }
    usual = _BY_RANK.get(names.rank(title, names.FACTORS), "")
    best = min(sizes, key=sizes.__getitem__)
    way = best if sizes[best] < sizes[usual] - _CLEARLY else usual
    if not way:
        notes.append(f"did not apply {title!r}, since the closes do not jump where it changes")
        return closes, False
    notes.append(f"adjusted the closes: each is {way} {title!r}")
    return closes * np.exp(scales[way]), bool((given.notna().any() | closes.isna().all()).all())

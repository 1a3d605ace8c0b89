"""What today's weights would have made over a period in the past."""

import numpy as np
import pandas as pd

from drnflow.distributions import Floats
from drnflow.distributions.samples import sample_means
from drnflow.errors import InputError, option
from drnflow.risk.universe import Universe

_BETA_DAYS = 500


def replay(weights: pd.Series, universe: Universe, start: int, end: int) -> pd.DataFrame:
    """From the closes of row `start` to those of `end`: a row a holding or exchange rate.

    `return` is its contribution. `stood_in` counts the days before its first close or after its
    last, on which a stock moves by its recent beta times its market's mean.
    """
    columns = universe.tickers.get_indexer(weights.index)
    rows = np.arange(start, end + 1)[:, None]
    marks = universe.marks(rows, np.arange(len(universe.tickers)))
    moves = np.diff(np.log(np.where(rows <= universe.last_close[-1], marks, np.nan)), axis=0)
    for old, _, new in universe.renamings:
        moves[:, new] = np.where(np.isnan(moves[:, new]), moves[:, old], moves[:, new])
    absent, recent = np.isnan(moves), universe.returns.to_numpy()[-_BETA_DAYS:]
    for _, own in universe.places:
        expected = np.outer(sample_means(moves[:, own]), _betas(recent[:, own]))
        moves[:, own] = np.where(absent[:, own], expected, moves[:, own])
    growth = np.exp(moves.sum(axis=0))
    if len(lacking := weights.index[np.isnan(growth[columns])]):
        raise InputError(
            f"Nothing can stand in for {lacking[-1]} from {universe.dates[start]:%Y-%m-%d}: its "
            f"market's prices or its rates begin later. Give {option('replay')} a later period."
        )
    # A rate acts on what its stocks had become, so the parts add up exactly.
    rates, is_rate = universe.rate_of[columns], columns >= len(universe.stocks)
    exposed = (rates == columns[:, None]) @ (weights.to_numpy() * growth[columns])
    parts = np.where(is_rate, exposed, weights) * (growth[columns] - 1)
    figures = {"weight": weights, "return": parts, "stood_in": absent.sum(axis=0)[columns]}
    return pd.DataFrame(figures).rename_axis("ticker")


def _betas(returns: Floats) -> Floats:
    """On the mean of the columns. One day's worth of evidence says that a beta is 1."""
    market = np.nan_to_num(sample_means(returns))
    prior = np.mean(market**2)
    return (market @ np.nan_to_num(returns) + prior) / (market**2 @ ~np.isnan(returns) + prior)

"""Why a portfolio's risk differs from that of an earlier day, in parts that add up."""

from itertools import permutations, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from drnflow.distributions import Floats
from drnflow.errors import InputError
from drnflow.risk.joint import JointForecast
from drnflow.risk.portfolio import Source
from drnflow.risk.portfolio_risk import PortfolioRisk

CAUSES = ["positions", "volatilities", "correlations"]
FIGURES = ["volatility", "q01", "q05", "shortfall_01", "shortfall_05"]


class _Inputs(NamedTuple):
    """Of the volatility, in the order of `CAUSES`. A ticker with no forecast has NaN."""

    weights: Floats  # (tickers,)
    volatilities: Floats  # (tickers,), of simple returns over the horizon
    correlations: Floats  # (tickers, tickers)


def risk_changes(
    now: JointForecast, then: JointForecast, holdings: Source, held_then: "Source | None" = None
) -> pd.DataFrame:
    """The `FIGURES` in the rows `before`, the `CAUSES`, `shape` and `after`, which they add up to.

    The volatility is sqrt(w' D R D w), for the weights w, the stocks' volatilities D and their
    correlations R. The part of each is its Shapley value: the change on replacing its old value by
    its new one, averaged over the six orders in which the three can be replaced.

    Any other figure is the volatility s times a multiple m. Its parts are those of the volatility
    times the mean of the two days' m. `shape` is the rest, the change in m times the mean s: it
    comes from the skew, the tails and the mean.

    Args:
        now, then: forecasts of one horizon.
        holdings: what is held now. Dated holdings and shares give the earlier weights too.
        held_then: what was held on the earlier day, if that is another portfolio.

    >>> now, then = run.joint(horizon=5), run.joint("2011-09-01", horizon=5)
    >>> risk_changes(now, then, "equal").index.tolist()
    ['before', 'positions', 'volatilities', 'correlations', 'shape', 'after']
    """
    if now.horizon != then.horizon:
        raise InputError(f"Give forecasts of one horizon, not {now.horizon} and {then.horizon}.")
    portfolio = now.match(holdings)
    earlier = portfolio if held_then is None else then.match(held_then)
    old_risk, new_risk = then.portfolio(earlier), now.portfolio(portfolio)
    tickers = old_risk.contributions.index.union(new_risk.contributions.index, sort=False)
    old = _inputs(then.holding(earlier), old_risk, tickers)
    new = _inputs(now.holding(portfolio), new_risk, tickers)
    of_volatility = _shapley_values(_filled(old, new), _filled(new, old))

    before, after = _figures(old_risk), _figures(new_risk)
    # A portfolio that held nothing on one of the days takes the other day's multiples.
    multiples = pd.DataFrame([each / (each["volatility"] or np.nan) for each in (before, after)])
    mean_multiples = multiples.mean().fillna(0)
    parts = pd.DataFrame(np.outer(of_volatility, mean_multiples), index=CAUSES, columns=FIGURES)
    shape = (multiples.iloc[1] - multiples.iloc[0]).fillna(0)
    shape *= (before["volatility"] + after["volatility"]) / 2
    rows = [before.rename("before"), *(parts.loc[cause] for cause in CAUSES)]
    return pd.DataFrame([*rows, shape.rename("shape"), after.rename("after")]).rename_axis("part")


def _figures(risk: PortfolioRisk) -> pd.Series:
    levels = [0.01, 0.05]
    return pd.Series([risk.volatility, *risk.quantile(levels), *risk.shortfall(levels)], FIGURES)


def _inputs(joint: JointForecast, risk: PortfolioRisk, tickers: pd.Index) -> _Inputs:
    covariance = joint.covariance().reindex(index=tickers, columns=tickers).to_numpy()
    volatilities = np.sqrt(np.diag(covariance))
    weights = risk.contributions["weight"].reindex(tickers, fill_value=0).to_numpy()
    return _Inputs(weights, volatilities, covariance / np.outer(volatilities, volatilities))


def _filled(inputs: _Inputs, other: _Inputs) -> _Inputs:
    """What one day does not know, as of a stock that had not listed, is the other day's."""
    filled = []
    for values, others in zip(inputs, other, strict=True):
        filled.append(np.where(np.isnan(values), np.nan_to_num(others), values))
    return _Inputs(*filled)


def _shapley_values(old: _Inputs, new: _Inputs) -> Floats:
    """(causes,): they add up to the new volatility less the old."""
    volatility = {}
    for is_new in product([False, True], repeat=len(CAUSES)):
        mixed = _Inputs(*(new[at] if is_new[at] else old[at] for at in range(len(CAUSES))))
        exposures = mixed.weights * mixed.volatilities
        variance = float(exposures @ mixed.correlations @ exposures)
        volatility[is_new] = np.sqrt(max(variance, 0))

    orders = list(permutations(range(len(CAUSES))))
    parts = np.zeros(len(CAUSES))
    for order in orders:
        replaced = [False] * len(CAUSES)
        for cause in order:
            without = volatility[tuple(replaced)]
            replaced[cause] = True
            parts[cause] += volatility[tuple(replaced)] - without
    return parts / len(orders)

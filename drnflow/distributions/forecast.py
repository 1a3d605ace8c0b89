"""One forecast, as a distribution that can be evaluated and sampled."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from drnflow.distributions.grid import Floats, Grid, edge_cdfs
from drnflow.distributions.quantile_functions import cdf, level_weights
from drnflow.errors import InputError
from drnflow.limits import MAX_SCENARIO_CELLS

_STOCK_BINS = 20_000
_STOCK_TAIL = 1e-6  # the mass beyond each end of the grid, which the end bins take


@dataclass(frozen=True, eq=False)
class Forecast:
    """The distribution of the log return of `ticker`, or of a stock drawn from `target`.

    If `cumulative`, that is the return over the whole period from `origin_date` to `target_date`.
    Otherwise it is the return on `target_date` alone.
    The density is flat within each bin of `grid`. Methods take a number or an array of any shape.

    >>> forecast = run.forecast(horizon=5)
    >>> low, high = forecast.quantile([0.05, 0.95])
    >>> print(f"{forecast.cdf(high) - forecast.cdf(low):.0%}")
    90%
    """

    model: str
    target: str
    origin_date: pd.Timestamp
    horizon: int
    target_date: pd.Timestamp | None  # None where no calendar is known
    kind: str
    partial: bool
    quantity: str  # smoothed or raw returns, and whether simulated
    dispersion: float
    breadth: float
    grid: Grid
    pmf: Floats
    cumulative: bool = False
    ticker: str | None = None

    @property
    def mean(self) -> float:
        return float(self.grid.moments(self.pmf)["mean"])

    @property
    def variance(self) -> float:
        return float(self.grid.moments(self.pmf)["variance"])

    def pdf(self, returns: ArrayLike) -> Floats:
        """The density, which is zero beyond the grid."""
        values = as_numbers(returns)
        inside = (self.grid.lower <= values) & (values <= self.grid.upper)
        bins, _ = self.grid.locate(values)
        return self.pmf[bins] * inside / self.grid.width

    def cdf(self, returns: ArrayLike) -> Floats:
        """The chance of a return at or below each value."""
        return np.minimum(self.grid.cdf(self.pmf, as_numbers(returns)), 1)

    def quantile(self, levels: ArrayLike) -> Floats:
        """The return below which lies each share, from 0 to 1, of the distribution."""
        shares = as_numbers(levels, example="0.05 for 5%")
        beyond = shares[(shares < 0) | (shares > 1)]
        if beyond.size:
            raise InputError(f"A level cannot be {beyond[0]:g}: give 0 to 1, such as 0.05 for 5%.")
        quantiles = self.grid.quantiles(self.pmf[None], shares.ravel())
        return quantiles.reshape(shares.shape)[()]  # one level gives a number

    def sample(self, size: int, seed: int | np.random.Generator | None = None) -> Floats:
        """Independent draws. Real stocks share the day's market move, and these do not."""
        random = random_numbers(seed)
        try:
            shares = random.random(size)
        except (TypeError, ValueError):
            raise InputError(f"size cannot be {size!r:.80}: give a whole number.") from None
        return np.interp(shares, edge_cdfs(self.pmf), self.grid.edges)

    def __repr__(self) -> str:
        low, median, high = self.quantile([0.05, 0.5, 0.95])
        end = f"day {self.horizon}" if self.target_date is None else f"{self.target_date:%Y-%m-%d}"
        period = f"to {end}" if self.cumulative else f"for {end} alone"
        kind = f"{self.kind}, partial" if self.partial else self.kind
        return (
            f"<Forecast by {self.model} of {self.ticker or self.target}, {self.quantity}, from "
            f"{self.origin_date:%Y-%m-%d} {period} ({kind}): "
            f"median {median:+.3%}, 90% from {low:+.3%} to {high:+.3%}>"
        )


def stock_pmf(quantiles: Floats) -> tuple[Grid, Floats]:
    """A stock's nine quantiles as a pmf, on bins too fine to move any figure that is shown."""
    lower, upper = quantiles @ level_weights([_STOCK_TAIL, 1 - _STOCK_TAIL])
    grid = Grid(float(lower), float(upper), _STOCK_BINS)
    return grid, np.diff(cdf(quantiles, grid.edges[1:-1]), prepend=0, append=1)


def as_numbers(values: ArrayLike, example: str = "-0.1 for -10%") -> Floats:
    """The returns or levels at which a forecast is evaluated."""
    advice = f"Give a fraction, such as {example}."
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{values!r:.80} is not a number. {advice}") from None
    if np.isnan(numbers).any():
        raise InputError(f"A forecast cannot be evaluated at NaN or a missing value. {advice}")
    return numbers


def require_draws(name: str, count: int, columns: int = 1) -> None:
    """Refuse a number of draws, of so many columns each, that is none or would fill memory."""
    most = MAX_SCENARIO_CELLS // columns
    if not (isinstance(count, int | np.integer) and 1 <= count <= most):
        raise InputError(f"{name} cannot be {count!r}: give a whole number from 1 to {most:,}.")


def random_numbers(seed: Any, *stream: int) -> np.random.Generator:
    """NumPy's for a user's seed. Under one seed, each `stream` is independent of the others."""
    try:
        return np.random.default_rng(
            np.random.SeedSequence(seed, spawn_key=stream) if stream else seed
        )
    except (TypeError, ValueError):
        raise InputError(f"seed cannot be {seed!r:.80}: give a whole number from 0 up.") from None

"""What a model gives -> forecasts that are valid and complete, or an error that says why not."""

from dataclasses import replace

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.quantile_functions import LEVELS, mixture_pmfs
from drnflow.errors import DrnflowError, option
from drnflow.features.history import History
from drnflow.models.interface import Forecaster, Forecasts
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.state import State

# Far below anything that a score can see, and slow to multiply or store.
_NEGLIGIBLE_MASS = 1e-20


def completed(given: object, history: History, origins: Integers) -> Forecasts:
    """What a model gave for `origins`, checked, in float32, and with all that it may leave out.

    Forecasts of stocks get their mixture as pmfs, and pmfs give the dispersion and the breadth.
    """
    if isinstance(given, StockForecasts):
        given = _mixture(_checked_stocks(given, history, origins), history)
    elif not isinstance(given, Forecasts):
        raise DrnflowError(
            "A model must give drnflow.Forecasts or drnflow.StockForecasts, not "
            f"{type(given).__name__}."
        )
    grid, pmfs = given.grid, _checked_pmfs(given, len(origins))

    dispersion, breadth = given.dispersion, given.breadth
    if dispersion is None:
        # A pmf's variance exceeds the returns': by width^2 / 12 for rounding to a bin, as much
        # again for spreading across it, and by the kernel's variance if it is a kernel estimate.
        kernel_variance = 0 if given.stocks else history.bandwidth**2
        excess = grid.width**2 / 6 + kernel_variance
        dispersion = np.sqrt(np.maximum(grid.moments(pmfs)["variance"] - excess, 0))
    if breadth is None:
        breadth = np.clip(1 - grid.cdf(pmfs, 0.0), 0, 1)
    for name, values in (("dispersion", dispersion), ("breadth", breadth)):
        if np.shape(values) != (len(origins),) or not np.isfinite(values).all():
            raise DrnflowError(f"The {name} must be one finite number for each origin.")
    return Forecasts(
        grid=grid,
        pmfs=pmfs.astype(np.float32),
        dispersion=np.asarray(dispersion),
        breadth=np.asarray(breadth),
        stocks=given.stocks,
    )


def _checked_pmfs(given: Forecasts, count: int) -> Floats:
    """(count, bins), each rescaled to sum to exactly 1."""
    pmfs, shape = np.asarray(given.pmfs, dtype=np.float64), (count, given.grid.bins)
    if pmfs.shape != shape:
        raise DrnflowError(f"The pmfs have shape {pmfs.shape}, not {shape}.")
    totals = pmfs.sum(axis=1, keepdims=True)
    if not (pmfs.min() >= 0 and np.abs(totals - 1).max() < 1e-3):  # NaN fails both
        raise DrnflowError("Each pmf must be finite, never negative, and sum to 1.")
    return np.where(pmfs < _NEGLIGIBLE_MASS, 0, pmfs / totals)


def _checked_stocks(given: StockForecasts, history: History, origins: Integers) -> StockForecasts:
    """With NaN for the quantiles of each stock that is not listed."""
    if not history.quantity.cumulative:
        raise DrnflowError(
            f"StockForecasts are of cumulative returns. Set {option('cumulative', True)}."
        )
    listed = history.listed[origins]
    shapes = {
        "quantiles": (*listed.shape, len(LEVELS)),
        "beta": listed.shape,
        "results_share": listed.shape,
        "dispersion_band": (len(origins), 3),
    }
    for name, shape in shapes.items():
        values = getattr(given, name)
        if values is not None and np.shape(values) != shape:
            raise DrnflowError(f"The {name} must have shape {shape}, not {np.shape(values)}.")

    quantiles = np.array(given.quantiles, dtype=np.float32, order="C")
    quantiles[~listed] = np.nan
    is_valid = np.isfinite(quantiles[..., 0]) & np.isfinite(quantiles[..., -1])
    is_valid &= (quantiles[..., 1:] > quantiles[..., :-1]).all(axis=-1)
    if len(faults := np.argwhere(listed & ~is_valid)):
        row, column = faults[0]
        raise DrnflowError(
            f"The quantiles of {history.tickers[column]} from "
            f"{history.dates[origins[row]]:%Y-%m-%d} must be finite and rising, as for every "
            "stock that history.listed marks."
        )

    band = given.dispersion_band
    if band is not None and not (np.isfinite(band).all() and (np.diff(band, prepend=0) >= 0).all()):
        raise DrnflowError("Each dispersion_band must be finite, rising and never negative.")
    if given.results_share is not None:
        shares = np.asarray(given.results_share)[listed]
        if not ((shares >= 0) & (shares <= 1)).all():
            raise DrnflowError("Each listed stock's results_share must be from 0 to 1.")
    return replace(given, quantiles=quantiles)


def _mixture(stocks: StockForecasts, history: History) -> Forecasts:
    """The forecast for a stock drawn at random. Its dispersion is the median of the band."""
    return Forecasts(
        grid=history.grid,
        pmfs=mixture_pmfs(stocks.quantiles, history.grid),
        dispersion=None if stocks.dispersion_band is None else stocks.dispersion_band[:, 1],
        stocks=stocks,
    )


def check_no_look_ahead(
    model: Forecaster, state: State, history: History, origins: Integers, forecasts: Forecasts
) -> None:
    """A spot check of a user's model, since `predict` is handed many origins' rows at once."""
    for index in {0, len(origins) // 2}:
        origin = origins[index : index + 1]
        cut = history.before(int(origin[0]) + 1)
        alone = completed(model.predict(state, cut, origin), cut, origin)
        if alone.grid != forecasts.grid or not np.allclose(
            _values(alone, 0), _values(forecasts, index), rtol=1e-4, atol=1e-6, equal_nan=True
        ):
            raise DrnflowError(
                f"The forecast from {cut.dates[-1]:%Y-%m-%d} changes when later days are cut off. "
                "predict() must use no row after each origin, and nothing random."
            )


def _values(forecasts: Forecasts, index: int) -> Floats:
    """Every number of one origin's forecast."""
    arrays = [forecasts.pmfs, forecasts.dispersion, forecasts.breadth]
    arrays += vars(forecasts.stocks).values() if forecasts.stocks else ()
    return np.concatenate([np.ravel(array[index]) for array in arrays if array is not None])

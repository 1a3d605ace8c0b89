"""What a model gives -> forecasts that are valid and complete, or an error that says why not."""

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
    """Checked, in float32, and with pmfs, dispersion and breadth."""
    if isinstance(given, StockForecasts):
        given = _pooled(_checked_stocks(given, history, origins), history)
    elif not isinstance(given, Forecasts):
        raise DrnflowError(
            "A model must give drnflow.Forecasts or drnflow.StockForecasts, not "
            f"{type(given).__name__}."
        )
    grid, pmfs, count = given.grid, np.asarray(given.pmfs, dtype=np.float64), len(origins)
    if pmfs.shape != (count, grid.bins):
        raise DrnflowError(f"The pmfs have shape {pmfs.shape}, not {(count, grid.bins)}.")
    totals = pmfs.sum(axis=1, keepdims=True)
    if not (pmfs.min() >= 0 and np.abs(totals - 1).max() < 1e-3):
        raise DrnflowError("Each pmf must be finite, never negative, and sum to 1.")
    pmfs = np.where(pmfs < _NEGLIGIBLE_MASS, 0, pmfs / totals)

    dispersion, breadth = given.dispersion, given.breadth
    if dispersion is None:
        # Binning adds width^2 / 12 once in rounding to a bin, and again in spreading across it.
        blur = grid.width**2 / 6 + (0 if given.stocks else history.bandwidth**2)
        dispersion = np.sqrt(np.maximum(grid.moments(pmfs)["variance"] - blur, 0))
    if breadth is None:
        breadth = np.clip(1 - grid.cdf(pmfs, 0.0), 0, 1)
    for name, values in (("dispersion", dispersion), ("breadth", breadth)):
        if np.shape(values) != (count,) or not np.isfinite(values).all():
            raise DrnflowError(f"The {name} must be one finite number for each origin.")
    return Forecasts(
        grid, pmfs.astype(np.float32), np.asarray(dispersion), np.asarray(breadth), given.stocks
    )


def _checked_stocks(given: StockForecasts, history: History, origins: Integers) -> StockForecasts:
    if not history.quantity.cumulative:
        raise DrnflowError(
            f"StockForecasts are of cumulative returns. Set {option('cumulative', True)}."
        )
    listed, band = history.listed[origins], given.dispersion_band
    for name, values, shape in (
        ("quantiles", given.quantiles, (*listed.shape, len(LEVELS))),
        ("beta", given.beta, listed.shape),
        ("results_share", given.results_share, listed.shape),
        ("dispersion_band", band, (len(origins), 3)),
    ):
        if values is not None and np.shape(values) != shape:
            raise DrnflowError(f"The {name} must have shape {shape}, not {np.shape(values)}.")
    quantiles = np.array(given.quantiles, dtype=np.float32, order="C")
    wanted = quantiles[listed]
    if not (np.isfinite(wanted).all() and (wanted[:, 1:] > wanted[:, :-1]).all()):
        valid = np.isfinite(quantiles).all(axis=-1) & (np.diff(quantiles) > 0).all(axis=-1)
        row, column = np.argwhere(listed & ~valid)[0]
        raise DrnflowError(
            f"The quantiles of {history.tickers[column]} from "
            f"{history.dates[origins[row]]:%Y-%m-%d} must be finite and rising, as for every "
            "stock that history.listed marks."
        )
    quantiles[~listed] = np.nan
    if band is not None and not (np.isfinite(band).all() and (np.diff(band, prepend=0) >= 0).all()):
        raise DrnflowError("Each dispersion_band must be finite, rising and never negative.")
    shares = given.results_share
    if shares is not None and not (np.abs(np.asarray(shares)[listed] - 0.5) <= 0.5).all():
        raise DrnflowError("Each listed stock's results_share must be from 0 to 1.")
    return StockForecasts(quantiles, given.beta, band, shares)


def _pooled(stocks: StockForecasts, history: History) -> Forecasts:
    median = None if stocks.dispersion_band is None else stocks.dispersion_band[:, 1]
    return Forecasts(
        history.grid, mixture_pmfs(stocks.quantiles, history.grid), median, None, stocks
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
    arrays = [forecasts.pmfs, forecasts.dispersion, forecasts.breadth]
    arrays += vars(forecasts.stocks).values() if forecasts.stocks else ()
    return np.concatenate([np.ravel(array[index]) for array in arrays if array is not None])

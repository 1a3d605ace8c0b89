"""The usual practice: one GJR-GARCH a stock, fitted by the `arch` package."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.features.history import History
from drnflow.features.windows import Split
from drnflow.models.baselines.student_shape import student_shape
from drnflow.models.interface import MultiHorizon
from drnflow.risk.margins.daily_returns import SMALLEST_VOLATILITY, daily_returns, training_origins
from drnflow.risk.margins.quantiles import widened_for_jumps
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.state import State

FEWEST_DAYS = 250  # on which a stock moved, for a fit of its own; or half of a shorter past


@dataclass(frozen=True)
class GARCH(MultiHorizon):
    """GJR-GARCH(1,1) with Student t errors and no mean, and a t shape fitted for each horizon.

    variance(t + 1) = omega + (alpha + gamma * [r(t) < 0]) * r(t)^2 + beta * variance(t)

    A stock that is new, has too few days, or whose fit does not converge takes the median of the
    others' coefficients. The fit's details count those stocks as `borrowed`.
    """

    name = "garch"
    uses_seed = False

    def fit_horizons(self, past: History, splits: Mapping[int, Split]) -> dict[int, State]:
        returns = daily_returns(past.panel)
        fits = _fit_stocks(returns, past.tickers)
        arrays = {  # a state holds only numbers, so the tickers are kept as bytes
            "tickers": np.frombuffer("\0".join(fits).encode(), np.uint8),
            "coefficients": np.array([*fits.values(), _median_fit(fits, returns)]),
        }
        borrowed = int(past.listed.any(axis=0).sum()) - len(fits)
        info = {"parameters": 5 * len(fits), "borrowed": borrowed}
        coefficients = _coefficients_of(arrays, past.tickers)
        states = {}
        for horizon in splits:
            origins = training_origins(past.panel, horizon)
            deviations = _deviations(coefficients, returns, origins, horizon)
            shape = student_shape(past.at_horizon(horizon).outcomes(origins) / deviations)
            states[horizon] = State(arrays | {"shape": shape}, info)
        return states

    def predict_horizons(
        self, states: Mapping[int, State], history: History, origins: Integers
    ) -> Iterator[StockForecasts]:
        returns = daily_returns(history.panel)
        for horizon, state in states.items():
            coefficients = _coefficients_of(state.arrays, history.tickers)
            deviations = _deviations(coefficients, returns, origins, horizon)
            quantiles = deviations[..., None] * state.arrays["shape"]
            yield StockForecasts(widened_for_jumps(quantiles, history.panel, origins, horizon))


def _fit_stocks(returns: Floats, tickers: Sequence[str]) -> dict[str, Floats]:
    """Omega, alpha, gamma, beta and the first variance, of each stock that can be fitted."""
    from arch import arch_model

    fits = {}
    for ticker, column in zip(tickers, returns.T, strict=True):
        series = column[~np.isnan(column)]
        if np.count_nonzero(series) < min(FEWEST_DAYS, len(returns) // 2):
            continue
        variance = np.mean(series**2)
        standardised = series / np.sqrt(variance)  # which suits arch's optimiser
        model = arch_model(standardised, mean="zero", p=1, o=1, q=1, dist="t", rescale=False)
        result = model.fit(disp="off", show_warning=False)
        if result.convergence_flag == 0:
            omega, alpha, gamma, beta = result.params.iloc[:4]
            fits[ticker] = np.array([omega * variance, alpha, gamma, beta, variance])
    return fits


def _median_fit(fits: Mapping[str, Floats], returns: Floats) -> Floats:
    """The coefficients of a stock that has no fit of its own."""
    if not fits:  # a constant variance is all that such a past supports
        variance = np.nanmean(returns**2)
        return np.array([variance, 0, 0, 0, variance])
    omega, alpha, gamma, beta, variance = np.median(list(fits.values()), axis=0)
    beta = min(beta, 0.999 - alpha - gamma / 2)  # medians taken one by one need not be stationary
    return np.array([omega, alpha, gamma, beta, variance])


def _coefficients_of(arrays: Mapping[str, Floats], tickers: Sequence[str]) -> Floats:
    """(tickers, 5). The stored table's last row is the median fit."""
    fitted = arrays["tickers"].tobytes().decode().split("\0")
    rows = {ticker: row for row, ticker in enumerate(fitted)}
    return arrays["coefficients"][[rows.get(ticker, -1) for ticker in tickers]]


def _deviations(coefficients: Floats, returns: Floats, origins: Integers, horizon: int) -> Floats:
    """(origins, tickers): the standard deviation of the return over the horizon."""
    omega, alpha, gamma, beta, variance = coefficients.T
    returns = returns[: origins.max() + 1]
    shocks = omega + (alpha + gamma * (returns < 0)) * returns**2
    next_variances = np.empty_like(returns)
    for day, shock in enumerate(shocks):
        has_return = ~np.isnan(shock)
        variance = np.where(has_return, shock + beta * variance, variance)
        next_variances[day] = variance

    # With p the persistence, day j of the horizon, counted from 0, has the expected variance
    # p^j * next_variance + omega * (1 + ... + p^(j - 1)).
    persistence = alpha + gamma / 2 + beta
    powers = persistence ** np.arange(horizon)[:, None]
    from_today = powers.sum(axis=0) * next_variances[origins]
    from_omega = omega * powers[:-1].cumsum(axis=0).sum(axis=0)
    return np.sqrt(np.maximum(from_today + from_omega, SMALLEST_VOLATILITY**2))

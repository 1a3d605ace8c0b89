"""The usual practice: one GJR-GARCH a stock, fitted by the `arch` package."""

from dataclasses import dataclass

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.features.history import History
from drnflow.features.panel import once_a_window
from drnflow.features.windows import Split
from drnflow.risk.margins.moves import SMALLEST_MOVE, daily_moves, training_origins
from drnflow.risk.margins.shapes import listed_quantiles, student_shape
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.state import State

FEWEST_DAYS = 250  # or half of a shorter past


@dataclass(frozen=True)
class GARCH:
    """GJR-GARCH(1,1) with Student t errors and no mean, and a t shape fitted for each horizon.

    A stock that is new, has too few days, or whose fit does not converge takes the median of the
    others' coefficients. The fit's details count those stocks as `borrowed`.
    """

    name = "garch"
    uses_seed = False

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        fits, typical = _fit_stocks(past)
        arrays = {
            "tickers": np.frombuffer("\0".join(fits).encode(), np.uint8),
            "coefficients": np.array([*fits.values(), typical]),
        }
        origins = training_origins(past)
        scales = _deviations(State(arrays), past, origins)
        shape = student_shape(past.outcomes(origins) / scales)
        borrowed = int(past.listed.any(axis=0).sum()) - len(fits)
        return State(arrays | {"shape": shape}, {"parameters": 5 * len(fits), "borrowed": borrowed})

    def predict(self, state: State, history: History, origins: Integers) -> StockForecasts:
        quantiles = _deviations(state, history, origins)[..., None] * state.arrays["shape"]
        return StockForecasts(listed_quantiles(quantiles, history, origins))


@once_a_window
def _fit_stocks(past: History) -> tuple[dict[str, Floats], Floats]:
    """Omega, alpha, gamma, beta and the first variance: by ticker, and for a stock with no fit."""
    from arch import arch_model

    moves, fits = daily_moves(past), {}
    for ticker, column in zip(past.tickers, moves.T, strict=True):
        returns = column[~np.isnan(column)]
        if np.count_nonzero(returns) < min(FEWEST_DAYS, len(moves) // 2):
            continue
        variance = np.mean(returns**2)
        model = arch_model(returns / np.sqrt(variance), mean="zero", o=1, dist="t", rescale=False)
        result = model.fit(disp="off", show_warning=False)
        if result.convergence_flag == 0:
            omega, alpha, gamma, beta = result.params.iloc[:4]
            fits[ticker] = np.array([omega * variance, alpha, gamma, beta, variance])
    if not fits:  # a constant variance is all that such a past supports
        variance = np.nanmean(moves**2)
        return fits, np.array([variance, 0, 0, 0, variance])
    typical = np.median(list(fits.values()), axis=0)
    # Medians taken one by one need not be stationary.
    typical[3] = min(typical[3], 0.999 - typical[1] - typical[2] / 2)
    return fits, typical


def _deviations(state: State, history: History, origins: Integers) -> Floats:
    """(origins, tickers): the standard deviation of the return over the horizon."""
    fitted = state.arrays["tickers"].tobytes().decode().split("\0")
    rows = {ticker: row for row, ticker in enumerate(fitted)}
    coefficients = state.arrays["coefficients"][[rows.get(name, -1) for name in history.tickers]]
    omega, alpha, gamma, beta, variance = coefficients.T
    moves = daily_moves(history)[: origins.max() + 1]
    shocks = omega + (alpha + gamma * (moves < 0)) * moves**2
    variances = np.empty_like(moves)
    for day, shock in enumerate(shocks):
        variance = variances[day] = np.where(np.isnan(shock), variance, shock + beta * variance)
    kept = (alpha + gamma / 2 + beta) ** np.arange(history.horizon)[:, None]
    total = kept.sum(axis=0) * variances[origins] + omega * kept[:-1].cumsum(axis=0).sum(axis=0)
    return np.sqrt(np.maximum(total, SMALLEST_MOVE**2))

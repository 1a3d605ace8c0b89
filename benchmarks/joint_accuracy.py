"""The figures of docs/joint-model.md: python -m benchmarks.joint_accuracy --prices DIR"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from arch import arch_model

from benchmarks.common import markdown, observed_market, price_files
from drnflow.data.markets import BUILT_IN_CALENDARS
from drnflow.distributions.quantile_functions import SCORES
from drnflow.distributions.samples import sample_means
from drnflow.evaluation.skill import measure_skill
from drnflow.features.history import History, align
from drnflow.features.observations import Observations
from drnflow.features.windows import Window
from drnflow.models.registry import build_models
from drnflow.models.walk_forward import HorizonWork, Unit, run_unit
from drnflow.risk.dependence.portfolios import forecast_portfolios, historical_simulation
from drnflow.risk.dependence.scenarios import draw_scenarios
from drnflow.settings import Settings

TAILS = np.array([0.01, 0.05])
BOOKS = 20
RANK_HORIZON, RANK_STEP, RANK_DRAWS = 20, 5, 2000
COVARIANCE_HALF_LIFE = 60


@dataclass(frozen=True)
class Case:
    """One market's test days, with the `ensemble`'s forecasts of its stocks by horizon."""

    observed: Observations
    history: History
    windows: list[Window]
    origins: np.ndarray
    quantiles: dict[int, np.ndarray]

    def outcomes(self, horizon):
        """(origins, stocks): settled log returns, NaN where they are not known."""
        observed = self.observed
        starts = self.origins + len(observed.dates) - len(self.history.dates)
        ends = np.where(starts + horizon < len(observed.dates), starts + horizon, -1)
        return observed.quantity.outcomes(observed.settled, starts, ends)

    def realized(self, weights, horizon=1):
        """(portfolios, origins). A stock whose close is missing counts as unmoved."""
        simple = np.expm1(self.outcomes(horizon))
        sums = (weights * np.nan_to_num(simple)).sum(axis=-1)
        return np.where(np.isnan(simple).all(axis=1), np.nan, sums)

    def books(self):
        """`equal`, then books that are long a random half of the stocks and short the rest."""
        listed = self.history.listed[self.origins]
        random = np.random.default_rng(0)
        signs = [random.permutation(np.resize([1, -1], listed.shape[1])) for _ in range(BOOKS)]
        signs = np.array([np.ones(listed.shape[1]), *signs])
        return signs[:, None] * listed / listed.sum(axis=1, keepdims=True)


def forecast_stocks(observed, history, windows, horizons):
    models = tuple(build_models(Settings(cumulative=True, models="ensemble")))
    models = tuple(each for each in models if each.name in ("ensemble", *models[-1].members))
    windows = [window for window in windows if len(window.origins(history))]
    parts = {horizon: [] for horizon in horizons}
    for window in windows:
        work = tuple(HorizonWork(horizon, window.origins(history), models) for horizon in horizons)
        for output in run_unit(history, Unit(observed.market, window, work, seed=0)):
            if output.model == "ensemble":
                parts[output.horizon].append(output.forecasts.stocks.quantiles)
    origins = np.concatenate([window.origins(history) for window in windows])
    quantiles = {horizon: np.concatenate(each) for horizon, each in parts.items()}
    return Case(observed, history, windows, origins, quantiles)


def gjr_quantiles(case):
    """(origins, 2): a GJR-GARCH on `equal`'s own series, with its residuals' quantiles."""
    series = 100 * sample_means(np.expm1(case.history.raw_returns))
    rows = np.flatnonzero(~np.isnan(series))
    quantiles = []
    for window in case.windows:
        known = int(rows.searchsorted(window.test_start))
        fit = arch_model(series[rows], o=1).fit(last_obs=known, disp="off")
        ahead = fit.forecast(start=known - 1, reindex=False).variance.to_numpy()[:, 0]
        latest = rows.searchsorted(window.origins(case.history), side="right") - known
        shape = np.quantile(fit.std_resid[:known], TAILS)
        quantiles.append(fit.params["mu"] + np.sqrt(ahead[latest, None]) * shape)
    return np.concatenate(quantiles) / 100


def pinball(realized, quantiles):
    """(days, 2): the loss at each tail."""
    errors = realized[:, None] - quantiles[:, :2]
    return errors * (TAILS - (errors < 0))


def breaches(realized, quantiles):
    """(days, 2): the share of the portfolios that fell below each tail's quantile."""
    shares = (realized[..., None] < quantiles[..., :2]).mean(axis=0)
    return np.where(np.isnan(realized[0, :, None]), np.nan, shares)


def risk_scores(case):
    books, returns = case.books(), case.history.raw_returns
    realized = case.realized(books)
    ours = forecast_portfolios(returns, case.origins, {1: case.quantiles[1]}, books)[1]
    replayed = historical_simulation(returns, case.origins, [1], books)[1]
    scores = pd.DataFrame(index=case.history.dates[case.origins])
    for name, quantiles in (
        ("gjr", gjr_quantiles(case)),
        ("ours", ours[0]),
        ("historical", replayed[0]),
    ):
        scores[[f"{name} 1", f"{name} 5"]] = losses = pinball(realized[0], quantiles)
        scores[name] = losses.mean(axis=1)
    for name, forecasts in (("ours", ours), ("historical", replayed)):
        each_book = list(map(pinball, realized[1:], forecasts[1:]))
        scores[f"{name} long-short"] = np.mean(each_book, axis=(0, 2))
    scores[["equal 1", "equal 5"]] = breaches(realized[:1], ours[:1])
    scores[["long-short 1", "long-short 5"]] = breaches(realized[1:], ours[1:])
    return scores


def rank_score(draws, outcomes):
    """The ranked probability score of the fifth of the ranking that each stock ends in."""
    edges = np.arange(1, 5) * len(outcomes) // 5

    def below(values):
        return values[..., None] < np.sort(values)[..., None, edges]

    return np.square(below(draws).mean(axis=0) - below(outcomes)).mean()


def gaussian_draws(returns, seed):
    """From the full exponentially weighted covariance. A missing return is the market's."""
    days = returns[~np.isnan(returns).all(axis=1)][-10 * COVARIANCE_HALF_LIFE :]
    days = np.where(np.isnan(days), sample_means(days)[:, None], days)
    weights = 0.5 ** (np.arange(len(days))[::-1] / COVARIANCE_HALF_LIFE)
    covariance = RANK_HORIZON * (days.T * weights) @ days / weights.sum()
    return np.random.default_rng(seed).multivariate_normal(
        np.zeros(len(covariance)), covariance, RANK_DRAWS, method="eigh"
    )


def rank_scores(case):
    outcomes, scores = case.outcomes(RANK_HORIZON), {}
    for at in range(0, len(case.origins), RANK_STEP):
        origin, quantiles = case.origins[at], case.quantiles[RANK_HORIZON][at]
        scored = ~np.isnan(outcomes[at] + quantiles[:, 0])
        if scored.any():
            past = case.history.raw_returns[: origin + 1]
            ours = draw_scenarios(past, quantiles, RANK_HORIZON, RANK_DRAWS, seed=at)[:, scored]
            scores[case.history.dates[origin]] = [
                rank_score(draws, outcomes[at, scored])
                for draws in (ours, gaussian_draws(past[:, scored], seed=at))
            ]
    return pd.DataFrame.from_dict(scores, "index", columns=["ours", "gaussian"])


def ratio(scores, ours, peer, overlap=1):
    skill = measure_skill(scores[ours].to_numpy(), scores[peer].to_numpy(), overlap)
    return f"{1 - skill.skill:.3f} ({1 - skill.high:.3f} to {1 - skill.low:.3f})"


def share(daily):
    skill = measure_skill(daily.to_numpy(), np.ones(len(daily)), 1)
    return f"{1 - skill.skill:.1%} ({100 - 100 * skill.high:.1f} to {1 - skill.low:.1%})"


def figures(risk, ranks):
    return {
        "`equal` over GJR": ratio(risk, "ours", "gjr"),
        "at 1% alone": ratio(risk, "ours 1", "gjr 1"),
        "at 5% alone": ratio(risk, "ours 5", "gjr 5"),
        "`equal` over historical": ratio(risk, "ours", "historical"),
        "Long-short over historical": ratio(risk, "ours long-short", "historical long-short"),
        "`equal`, 1%": share(risk["equal 1"]),
        "`equal`, 5%": share(risk["equal 5"]),
        "Long-short, 1%": share(risk["long-short 1"]),
        "Long-short, 5%": share(risk["long-short 5"]),
        "Rank over Gaussian": ratio(ranks, "ours", "gaussian", RANK_HORIZON // RANK_STEP),
    }


def groups(folder):
    """The markets alone, then with each other's closes as inputs, then the S&P 500 alone."""
    horizons = (1, RANK_HORIZON)
    settings = {"cumulative": True, "horizons": horizons}
    markets = {
        name: observed_market(file, BUILT_IN_CALENDARS[name], **settings)
        for name, file in price_files(folder).items()
    }

    def scored(observed, history, windows):
        case = forecast_stocks(observed, history, windows, horizons)
        return risk_scores(case), rank_scores(case)

    def joined(name):
        observed, history, windows = markets[name]
        others = [market[0] for other, market in markets.items() if other != name]
        return observed, align(observed, others, history.dates[0]), windows

    yield "Alone", {name: scored(*market) for name, market in markets.items()}
    yield "With the others", {name: scored(*joined(name)) for name in markets}
    if (file := folder / "sp500.parquet").is_file():
        market = observed_market(file, "XNYS", start="2013-03-01", **settings)
        yield "Alone", {"sp500": scored(*market)}


def together(frames, period):
    """The markets' mean score in each day or week, since they share their luck."""
    scores = pd.concat(frames)
    return scores.groupby(scores.index.to_period(period)).mean().to_timestamp()


def accuracy(folder):
    """A row for each market, then for all of them: on all days, and on those after the design."""
    rows = {}
    for inputs, markets in groups(folder):
        rows |= {f"{inputs}: {name}": figures(*scores) for name, scores in markets.items()}
        if len(markets) > 1:
            risk, ranks = map(together, zip(*markets.values(), strict=True), "DW")
            rows[f"{inputs}: all three"] = figures(risk, ranks)
            rows[f"{inputs}: all three, from 2012"] = figures(risk["2012":], ranks["2012":])
    return pd.DataFrame(rows).T.rename_axis("Inputs and market").reset_index()


def timings(stocks=500, draws=10_000, repeats=5):
    """Processor seconds, the least of several runs, on simulated returns."""
    random = np.random.default_rng(0)
    returns = random.normal(0, 0.01, (1000, stocks)) + random.normal(0, 0.01, (1000, 1))
    quantiles, covariance = np.tile(0.01 * SCORES, (stocks, 1)), np.cov(returns.T)

    def normal(method):
        return lambda: random.multivariate_normal(
            np.zeros(stocks), covariance, draws, method=method
        )

    def backtest(origins=64, held=200):
        margins = {k: np.tile(np.sqrt(k) * quantiles[:held], (origins, 1, 1)) for k in (1, 5, 21)}
        weights = np.array([np.ones(held), np.resize([1, -1], held)])[:, None] / held
        for _ in range(1600 // origins):
            rows = np.arange(len(returns) - origins, len(returns))
            forecast_portfolios(returns[:, :held], rows, margins, weights.repeat(origins, axis=1))

    rivals = {
        "`draw_scenarios`": lambda: draw_scenarios(returns, quantiles, 1, draws, seed=0),
        "NumPy's `multivariate_normal`": normal("svd"),
        'the same, with `method="cholesky"`': normal("cholesky"),
        "`forecast_portfolios`, for a backtest": backtest,
    }
    seconds = {name: [] for name in rivals}
    for name, draw in list(rivals.items()) * repeats:
        began = time.process_time()
        draw()
        seconds[name].append(time.process_time() - began)
    return pd.DataFrame(
        {"Work": list(rivals), "Seconds": [f"{min(s):.3f}" for s in seconds.values()]}
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prices", type=Path, help="without it, only the timings are taken")
    folder = parser.parse_args().prices
    print(markdown(timings()), end="\n\n", flush=True)
    if folder:
        print(markdown(accuracy(folder)))

"""What each constant of the dependence earns.

    python -m benchmarks.dependence_constants --prices DIR

Each is set to a value that takes its mechanism out, and the losses that it was made for are scored
again. Only days up to 2011 count. A figure is the rise in a loss, in percent.
"""

import argparse
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.cases import HORIZONS, Case
from benchmarks.common import MARKETS
from benchmarks.stress import FEW_PERIODS, PERIODS, Study, equal, merged_markets, worst_origins
from drnflow.data.markets import BUILT_IN_CALENDARS
from drnflow.distributions.quantile_functions import LEVELS, deviations
from drnflow.risk.dependence import (
    copula,
    daily,
    estimate,
    funds,
    integral,
    markets,
    mixture,
    shrinkage,
    stress,
)
from drnflow.risk.portfolio_figures import forecast_portfolios

LAST_DAY, MONTH = "2011-12-31", 21
HEDGES = [
    {"SPY": 1, "SH": 1},
    {"SPY": 1, "SSO": -0.5},
    {"QQQ": 1, "PSQ": 1},
    {"QQQ": 1, "QLD": -0.5},
    {"TLT": 1, "TBT": 0.5},
]
NEVER = 1e9

# Each row: the module, its constant, the value that takes it out, and the losses that judge it.
CHANGES = [
    (daily, "LARGEST_MOVE", NEVER, ["stocks"]),
    (daily, "VOLATILITY_DAYS", 2000, ["stocks"]),
    (estimate, "WINDOW", 250, ["stocks", "markets"]),
    (estimate, "HALF_LIVES", {30: 1}, ["stocks"]),
    (estimate, "HALF_LIVES", {250: 1}, ["stocks"]),
    (estimate, "PRIOR_WEIGHT", 1e-9, ["new listings"]),
    (copula, "SIGNAL_SHRINKAGE", 1, ["stocks"]),
    (copula, "TREND_SLOPE", 0, ["stocks"]),
    (copula, "TURBULENCE_SLOPE", 0, ["stocks"]),
    (estimate, "TURBULENCE_FLOOR", 1e-3, ["stocks"]),
    (copula, "FADING_DAYS", NEVER, ["stocks"]),
    (copula, "COMMON_BETA_SHARE", 0, ["stocks"]),
    (copula, "MOST_BETA_RISE", NEVER, ["funds"]),
    (shrinkage, "TREE_THRESHOLD", NEVER, ["stocks"]),
    (shrinkage, "TREE_THRESHOLD", 0, ["stocks"]),
    (shrinkage, "BANDWIDTH", 1e-3, ["stocks"]),
    (shrinkage, "EIGENVALUE_FLOOR", 0, ["few days"]),
    (markets, "PLAIN_LEAD", NEVER, ["markets"]),
    (markets, "PLAIN_OWN_LEAD", NEVER, ["lone stocks"]),
    (markets, "REGROUPINGS", 0, ["markets"]),
    (markets, "ONE_MARKET", NEVER, ["stocks"]),
    (funds, "MOST_UNEXPLAINED", 0, ["funds", "tracking"]),
    (funds, "TWIN_PREFERENCE", 0, ["funds"]),
    (funds, "TWIN_CORRELATION", 1, ["funds", "new twins"]),
    (funds, "STILLEST_DAY", 100, ["funds", "tracking"]),
    (funds, "RESIDUAL_HALF_LIFE", 250, ["funds", "tracking"]),
    (mixture, "LOG_SCALE_DEVIATION", 0.01, ["tails"]),
    (mixture, "SKEW", 0, ["tails"]),
    (stress, "DEGREES_OF_FREEDOM", 1e6, ["stresses"]),
    (stress, "JUMP_CHANCE", 0, ["stresses"]),
    (stress, "SLOPE_PRIOR", NEVER, ["stresses"]),
]


@dataclass(frozen=True)
class Books:
    """A case, and by kind the weights (books, assets) that are scored on it."""

    case: Case
    kinds: dict[str, np.ndarray]

    @classmethod
    def of_stocks(cls, case):
        random, count = np.random.default_rng(0), case.returns.shape[1]
        halves = [random.permutation(np.resize([1, -1], count)) for _ in range(6)]
        return cls(case, {"equal": np.ones((1, count)), "long-short": np.array(halves)})

    @classmethod
    def named(cls, case, kind, books):
        weights = pd.DataFrame(books).reindex(columns=case.returns.columns).fillna(0)
        return cls(case, {kind: weights.to_numpy()})


def log_losses(books, horizons, optimise=False):
    """By kind and horizon, minus the log density of a Student t with the forecast deviation.

    With `optimise`, also the log of the volatility of each month's minimum variance portfolio.
    """
    case, losses = books.case, {}
    for part, dependence in estimate.estimate_by_quarter(case.returns, case.origins):
        for horizon in horizons:
            quantiles, listed = case.stocks[horizon].quantiles[part], case.listed[part]
            joined = copula.join(dependence, horizon, quantiles, 0.0 * listed, listed)
            rises = joined.quantiles[..., -1] - joined.quantiles[..., 0]
            scales = listed * np.copysign(deviations(joined.quantiles), rises)
            surprises = np.nan_to_num(case.outcomes[horizon][part] - quantiles[..., 4])
            for kind, all_weights in books.kinds.items():
                for weights in all_weights:
                    exposures, came = weights * scales, surprises @ weights
                    variances = np.sum(exposures * joined.times(exposures), axis=1)
                    came, variances = came[came != 0], variances[came != 0]
                    loss = np.log(variances) / 2 + 4.5 * np.log1p(came**2 / variances / 6)
                    losses.setdefault(f"{kind} {horizon}", []).extend(loss)
        for at in range(0, len(listed), MONTH) if optimise else ():
            origin = part.start + at
            has_a_year = case.listed[max(origin - 250, 0)]
            held = np.flatnonzero(listed[at] & has_a_year)
            matrix = joined.of(held, slice(at, at + 1)).matrix()
            matrix *= np.outer(scales[at, held], scales[at, held])
            weights = np.linalg.solve(matrix, np.ones(len(held)))
            came = np.nan_to_num(case.outcomes[1][origin : origin + MONTH, held]) @ weights
            loss = np.log(np.mean(came**2) / weights.sum() ** 2) / 2
            losses.setdefault("minimum variance", []).append(loss)
    return pd.Series({name: np.mean(each) for name, each in losses.items()})


def tail_losses(books):
    """The log of the one-day pinball loss at 1% and 5%."""
    case, losses = books.case, {}
    for kind, weights in books.kinds.items():
        weights = weights[:2, None] * case.listed
        figures = forecast_portfolios(case.returns, case.origins, {1: case.stocks[1]}, weights)[1]
        errors = case.realized(weights, 1)[..., None] - figures[..., :2]
        losses[kind] = np.log(np.nanmean(errors * (LEVELS[:2] - (errors < 0))))
    return pd.Series(losses)


def stress_losses(trials):
    """The log of the pinball loss over the nine levels, by kind of stress and horizon."""
    losses = {}
    for kind, joint, given, held, came in trials:
        errors = came - joint.given(given, draws=1000).portfolio(held).quantile(LEVELS)
        loss = np.mean(errors * (LEVELS - (errors < 0)))
        losses.setdefault(f"{kind} {joint.horizon}", []).append(loss)
    return pd.Series({name: np.log(np.mean(each)) for name, each in losses.items()})


def stress_trials(case, stocks):
    study = Study(case, range(2012), {})
    trials = [("index", fund, stocks, PERIODS) for fund in ("SPY", "DIA")]
    trials += [("stock", x, study.nearest(x, stocks, 5), FEW_PERIODS) for x in stocks if x != "V"]
    for kind, given, book, periods in trials:
        for horizon, count in periods.items():
            moves, came = study.came([given], horizon), study.came(book, horizon)
            for at in worst_origins(study, [given], book, horizon, count):
                joint = study.joint(at, horizon)
                held = joint.match(equal(study.listed(book, at)))
                yield kind, joint, {given: moves[at]}, held, came[at]


def only(case, tickers):
    kept = case.returns.columns.get_indexer(tickers)
    stocks = {k: replace(x, quantiles=x.quantiles[:, kept]) for k, x in case.stocks.items()}
    outcomes = {k: each[:, kept] for k, each in case.outcomes.items()}
    return replace(case, returns=case.returns[tickers], stocks=stocks, outcomes=outcomes)


def during(books, first, last):
    case, kept = books.case, (books.case.dates >= first) & (books.case.dates <= last)
    stocks = {k: replace(each, quantiles=each.quantiles[kept]) for k, each in case.stocks.items()}
    outcomes = {k: each[kept] for k, each in case.outcomes.items()}
    case = replace(case, origins=case.origins[kept], stocks=stocks, outcomes=outcomes)
    return replace(books, case=case)


def since(books, tickers, first, months):
    """As if these tickers were listed on the day `first`, and scored between so many months on."""
    returns = books.case.returns.copy()
    returns.loc[:first, tickers] = np.nan
    hidden = replace(books, case=replace(books.case, returns=returns))
    start, end = (first + pd.DateOffset(months=each) for each in months)
    return during(hidden, start, end)


def mean_of(loss, all_books, *arguments):
    return lambda: pd.DataFrame([loss(each, *arguments) for each in all_books]).mean()


def all_losses(folder):
    """By name, a function that scores the model as its constants then stand."""
    closes = {x: pd.read_parquet(folder / f"{x}.parquet")[:LAST_DAY] for x in (*MARKETS, "funds")}
    cases = [Case.of_closes(closes[x], "2000-06-01", BUILT_IN_CALENDARS[x]) for x in MARKETS]
    stocks, dow = [Books.of_stocks(case) for case in cases], list(closes["dow30"])
    hedges = Books.named(Case.of_closes(closes["funds"], "2005-01-03"), "hedges", HEDGES)
    with_funds = closes["dow30"].join(closes["funds"][["SPY", "DIA"]], how="inner")
    with_funds = Case.of_closes(with_funds, "2005-01-03")
    gaps = [{**equal(dow), fund: -1} for fund in ("SPY", "DIA")]

    merged, members = merged_markets(closes)
    merged = Case.of_closes(merged, "2003-01-03", "24/5")
    london, new_york, tokyo = (equal(each) for each in members.values())
    sleeves = [
        pd.concat([x, sign * y])
        for x, y in ((london, new_york), (tokyo, new_york))
        for sign in (1, -1)
    ]
    alone = [london.index[0], tokyo.index[0]]
    lone = only(merged, [*new_york.index, *alone])
    lone_books = [{**new_york, ticker: sign} for ticker in alone for sign in (1, -1)]

    years = [pd.Timestamp(year, 1, 1) for year in range(2008, 2012)]
    new_books = [{**equal(dow[5:]), ticker: sign} for ticker in dow[:5] for sign in (1, -1)]
    listings = Books.named(cases[MARKETS.index("dow30")], "with the market", new_books)
    juniors = ["SH", "SSO", "PSQ", "QLD", "TBT"]
    nikkei = stocks[MARKETS.index("nikkei225")]
    few_days = [since(nikkei, list(nikkei.case.returns), year, (9, 12)) for year in years]
    trials = list(stress_trials(with_funds, dow))
    return {
        "stocks": mean_of(log_losses, stocks, (1, 21), True),
        "few days": mean_of(log_losses, few_days, (21,), True),
        "new listings": mean_of(
            log_losses, [since(listings, dow[:5], x, (0, 1)) for x in years], (1,)
        ),
        "markets": mean_of(log_losses, [Books.named(merged, "two markets", sleeves)], HORIZONS),
        "lone stocks": mean_of(
            log_losses, [Books.named(lone, "with the Dow", lone_books)], HORIZONS
        ),
        "funds": mean_of(log_losses, [hedges], (1,), True),
        "new twins": mean_of(log_losses, [since(hedges, juniors, x, (3, 9)) for x in years], (1,)),
        "tracking": mean_of(log_losses, [Books.named(with_funds, "against a fund", gaps)], (1, 21)),
        "tails": mean_of(tail_losses, stocks),
        "stresses": partial(stress_losses, trials),
    }


def scored(loss):
    for cached in (mixture.normal_mixture, integral._tables):
        cached.cache_clear()
    return loss()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prices", type=Path, required=True)
    parser.add_argument("--only", nargs="+", help="the constants to judge; by default, all")
    arguments = parser.parse_args()
    losses, usual = all_losses(arguments.prices), {}
    for module, name, value, judges in CHANGES:
        for judge in judges if name in (arguments.only or [name]) else ():
            if judge not in usual:
                usual[judge] = scored(losses[judge])
            with mock.patch.object(module, name, value):
                rises = 100 * (scored(losses[judge]) - usual[judge])
            figures = ", ".join(f"{kind}: {rise:+.2f}" for kind, rise in rises.items())
            print(f"{name} = {value}, on {judge}. {figures}", flush=True)


if __name__ == "__main__":
    main()

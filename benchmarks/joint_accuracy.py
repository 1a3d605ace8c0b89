"""The figures of docs/evidence/portfolios.md: python -m benchmarks.joint_accuracy --prices DIR"""

import argparse
import time
import warnings
from dataclasses import replace
from pathlib import Path

import nonlinshrink
import numpy as np
import pandas as pd
from arch import arch_model
from skfolio import moments
from sklearn.covariance import OAS, LedoitWolf

from benchmarks.cases import Case, market
from benchmarks.common import markdown, price_files
from drnflow.data.markets import BUILT_IN_CALENDARS
from drnflow.distributions.quantile_functions import SCORES
from drnflow.distributions.samples import sample_means
from drnflow.evaluation.skill import measure_skill
from drnflow.risk.joint import JointForecast
from drnflow.risk.portfolio_figures import forecast_portfolios, historical_simulation

MONTH = 21
TAILS = np.array([0.01, 0.05])
PEER_DAYS = 1000
PEERS = {
    "LedoitWolf": (LedoitWolf, 500),
    "LedoitWolf, 1,000 days": (LedoitWolf, PEER_DAYS),
    "OAS": (OAS, 500),
    "DenoiseCovariance": (moments.DenoiseCovariance, PEER_DAYS),
    "EWCovariance": (lambda: moments.EWCovariance(half_life=250), PEER_DAYS),
    "GerberCovariance": (moments.GerberCovariance, PEER_DAYS),
    "GeodesicShrinkageCovariance": (moments.GeodesicShrinkageCovariance, PEER_DAYS),
}
HEDGES = {
    "SPY and its inverse, SH": ("funds", {"SPY": 0.5, "SH": 0.5}),
    "SPY against its double, SSO": ("funds", {"SPY": 1, "SSO": -0.5}),
    "GOOG against GOOGL": ("sp500", {"GOOG": 1, "GOOGL": -1}),
    "FOX against FOXA": ("sp500", {"FOX": 1, "FOXA": -1}),
}


def peer_covariances(days):
    yield "nonlinear", nonlinshrink.shrink_cov(days)
    for name, (estimator, count) in PEERS.items():
        with warnings.catch_warnings(action="ignore"):
            yield name, estimator().fit(days[-count:]).covariance_


def minimum_variances(case, longer, calmest=0.0):
    """By month: the daily variance of each estimator's portfolio, and of our own forecast of it.

    The peers take their days from `longer`, which starts earlier. A stock needs 95% of them,
    and a volatility in the last month of at least `calmest` times its usual one.
    """
    rows = {}
    for at in range(0, len(case.origins) - MONTH, MONTH):
        days = np.expm1(longer[: case.dates[at]].dropna(how="all")[-PEER_DAYS:])
        names = case.returns.columns[case.listed[at]].intersection(
            days.columns[
                (days.notna().mean() > 0.95) & (days[-MONTH:].std() >= calmest * days.std())
            ]
        )
        days = days[names].to_numpy()
        days = np.where(np.isnan(days), sample_means(days)[:, None], days)
        ours = case.joint(at, MONTH).covariance().loc[names, names].to_numpy() / MONTH
        coming = np.nan_to_num(case.outcomes[1][at : at + MONTH])[
            :, case.returns.columns.get_indexer(names)
        ]
        row = rows[case.dates[at]] = {}
        for name, covariance in (("ours", ours), *peer_covariances(days)):
            weights = np.linalg.solve(covariance, np.ones(len(names)))
            row[name] = np.mean((coming @ weights / weights.sum()) ** 2)
            row[f"{name} forecast"] = 1 / weights.sum()
    return pd.DataFrame.from_dict(rows, "index")


def gjr_quantiles(case):
    """(origins, 2): a GJR-GARCH on `equal`'s own series, with its residuals' quantiles."""
    series = 100 * sample_means(np.expm1(case.returns.to_numpy()))
    rows, quantiles = np.flatnonzero(~np.isnan(series)), []
    for origins in case.refits:
        known = int(rows.searchsorted(origins[0], side="right"))
        fit = arch_model(series[rows], o=1).fit(last_obs=known, disp="off")
        ahead = fit.forecast(start=known - 1, reindex=False).variance.to_numpy()[:, 0]
        latest = rows.searchsorted(origins, side="right") - known
        shape = np.quantile(fit.std_resid[:known], TAILS)
        quantiles.append(fit.params["mu"] + np.sqrt(ahead[latest, None]) * shape)
    return np.concatenate(quantiles)[None] / 100


def risk_scores(case):
    """By origin: the pinball loss at the two tails, and the share of portfolios below each."""
    kinds, scores = case.portfolios(), {}
    weights, ends = np.vstack([*kinds.values()]), np.cumsum([*map(len, kinds.values())])[:-1]
    ours = forecast_portfolios(
        case.returns, case.origins, {k: case.stocks[k] for k in (1, 5)}, weights
    )
    replayed = historical_simulation(case.returns.to_numpy(), case.origins, [1], weights)[1]
    made = [(f"ours {k}", k, np.split(each, ends)) for k, each in ours.items()]
    made += [("historical", 1, np.split(replayed, ends)), ("gjr", 1, [gjr_quantiles(case)])]
    for model, horizon, forecasts in made:
        for (kind, held), figures in zip(kinds.items(), forecasts, strict=False):
            errors = case.realized(held, horizon).T[..., None] - figures[..., :2].swapaxes(0, 1)
            scores[f"{kind} {model}"] = sample_means((errors * (TAILS - (errors < 0))).sum(axis=2))
            for at, tail in enumerate(TAILS):
                scores[f"{kind} {model} {tail}"] = sample_means(np.heaviside(-errors[..., at], 0))
    return pd.DataFrame(scores, case.dates)


def ratio(markets, ours, peer, power=1.0):
    """The mean of the markets' ratios. They share their luck, so periods are added up first."""
    pairs = [each[[ours, peer]].dropna() for each in markets]
    scaled = pd.concat(pair / pair[peer].sum() for pair in pairs)
    sums = scaled.groupby(scaled.index.to_period("D" if power == 1 else "M")).sum().to_numpy()
    skill = measure_skill(*sums.T, 1)
    mean = np.mean([(pair[ours].sum() / pair[peer].sum()) ** power for pair in pairs])
    low, high = (
        mean * (max(1 - x, 0) / (1 - skill.skill)) ** power for x in (skill.high, skill.low)
    )
    return f"{mean:.3f} ({low:.3f} to {high:.3f})"


def share(markets, column):
    daily = pd.concat(each[column] for each in markets).groupby(level=0).mean().to_numpy()
    skill = measure_skill(daily, np.ones(len(daily)), 5)
    mean, low, high = 100 * (1 - np.array([skill.skill, skill.high, skill.low]))
    return f"{mean:.2f}% ({low:.1f} to {high:.1f})"


def optimised_figures(markets):
    best = min(PEERS, key=lambda name: np.prod([each[name].mean() for each in markets]))
    return {
        "Over nonlinear shrinkage": ratio(markets, "ours", "nonlinear", 0.5),
        "Over the best of the rest": ratio(markets, "ours", best, 0.5),
        "Which is": best,
        "Over its own forecast": ratio(markets, "ours", "ours forecast", 0.5),
        "The same for nonlinear shrinkage": ratio(markets, "nonlinear", "nonlinear forecast", 0.5),
    }


def loss_figures(markets):
    kinds = ("equal", "long-short", "pairs")
    return {
        "`equal` over GJR": ratio(markets, "equal ours 1", "equal gjr"),
        **{
            f"{x} over `historical`": ratio(markets, f"{x} ours 1", f"{x} historical")
            for x in kinds
        },
    }


def breach_figures(markets):
    return {
        f"{kind}, k={k}, {tail:.0%}": share(markets, f"{kind} ours {k} {tail}")
        for kind in ("equal", "long-short", "pairs")
        for k in (1, 5)
        for tail in TAILS
    }


def hedge_figures(case, weights):
    held = pd.Series(weights).reindex(case.returns.columns, fill_value=0).to_numpy()
    held = (held * case.listed[:, held != 0].all(axis=1, keepdims=True))[None]
    made = forecast_portfolios(case.returns, case.origins, {1: case.stocks[1]}, held)[1]
    came = case.realized(held, 1)
    known, first = ~np.isnan(came), case.returns.columns.get_loc(next(iter(weights)))
    bands = {
        "Forecast 90% band": (made[..., 7] - made[..., 1])[known].mean(),
        "What came": np.ptp(np.quantile(came[known], [0.05, 0.95])),
        "One side alone": np.nanmean(np.ptp(case.stocks[1].quantiles[:, first, [1, 7]], axis=1)),
    }
    return {name: f"{band:.2%}" for name, band in bands.items()}


def show(figures, groups):
    rows = {name: figures(markets) for name, markets in groups.items()}
    print(markdown(pd.DataFrame(rows).T.rename_axis("").reset_index()), end="\n\n", flush=True)


def grouped(scores):
    three = [scores[name] for name in BUILT_IN_CALENDARS]
    alone = {name: [each] for name, each in scores.items()}
    return alone | {"All three": three, "From 2012": [each["2012":] for each in three]}


def accuracy(folder):
    markets = {name: market(folder, name) for name in price_files(folder)}
    cases = {name: Case.of(each) for name, each in markets.items()}
    cases["sp500"] = Case.of(market(folder, "sp500", "2013-03-01"))
    variances = {}
    for name, case in cases.items():
        early = market(folder, name, "2013-03-01" if name == "sp500" else "2005-01-01")[1].panel
        longer = pd.DataFrame(early.raw_returns, early.dates, list(early.tickers))
        variances[name] = minimum_variances(case, longer)
    # A takeover's target hardly moves, which the stocks' forecasts know and the peers do not.
    variances["sp500, no calm stocks"] = minimum_variances(cases["sp500"], longer, calmest=0.4)
    show(optimised_figures, grouped(variances))

    groups = grouped({name: risk_scores(case) for name, case in cases.items()})
    groups["With the others"] = [
        risk_scores(Case.of(own, (1, 5), [each[1] for each in markets.values() if each is not own]))
        for own in markets.values()
    ]
    show(loss_figures, groups)
    show(breach_figures, groups)
    cases["funds"] = Case.of(market(folder, "funds", "2005-01-03"), [1])
    show(lambda hedge: hedge_figures(cases[hedge[0]], hedge[1]), HEDGES)


def timings(stocks=500, draws=10_000, repeats=5):
    """Processor seconds, the least of several runs, on simulated returns."""
    random = np.random.default_rng(0)
    values = random.normal(0, 0.01, (1200, stocks)) + random.normal(0, 0.01, (1200, 1))
    returns, covariance = (
        pd.DataFrame(values, pd.bdate_range("2010", periods=1200)),
        np.cov(values.T),
    )
    quantiles = pd.DataFrame(np.tile(0.01 * SCORES, (stocks, 1)))
    joint = JointForecast(quantiles=quantiles, returns=returns, horizon=1)
    weights = pd.Series(random.dirichlet(np.ones(stocks)))

    def normal(method):
        return lambda: random.multivariate_normal(
            np.zeros(stocks), covariance, draws, method=method
        )

    works = {
        "A portfolio's risk with contributions": lambda: joint.portfolio(weights),
        "The first, which also estimates the correlations": lambda: replace(joint).portfolio(
            weights
        ),
        "`sample`": lambda: joint.sample(draws),
        "NumPy's `multivariate_normal`": normal("svd"),
        'The same, with `method="cholesky"`': normal("cholesky"),
    }
    seconds = {name: [] for name in works}
    for name, work in list(works.items()) * repeats:
        began = time.process_time()
        work()
        seconds[name].append(time.process_time() - began)
    show(lambda taken: {"Seconds": f"{min(taken):.3f}"}, seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prices", type=Path, help="without it, only the timings are taken")
    arguments = parser.parse_args()
    if not arguments.prices:
        timings()
    else:
        accuracy(arguments.prices)

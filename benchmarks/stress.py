"""Stresses and tracking errors against what then happened, beside trailing estimates.

    python -m benchmarks.stress --prices DIR

A stress is told the true move of a fund, stock or market in each of its worst periods, and is
scored on a book. Without --prices, it times a stress of 500 simulated stocks instead.
"""

import argparse
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cases import HORIZONS, Case
from benchmarks.common import MARKETS, markdown
from drnflow.distributions.quantile_functions import LEVELS, SCORES
from drnflow.distributions.samples import sample_means
from drnflow.risk.dependence.estimate import estimate_by_quarter
from drnflow.risk.joint import JointForecast
from drnflow.risk.portfolio_figures import forecast_portfolios

PERIODS = {1: 20, 5: 20, 21: 8}  # the worst that do not overlap, by horizon
FEW_PERIODS = {1: 5, 5: 5, 21: 3}  # of each of many funds or stocks
BETA_HALF_LIFE, DEVIATION_HALF_LIFE = 125, 40
TRACKED_DAYS = 10
SECTOR_STOCKS = 20
DRAWS = 2000


@dataclass(frozen=True)
class Study:
    """A case, and the years in which it is scored."""

    case: Case
    years: range
    markets: dict[str, list[str]]

    @cached_property
    def quarters(self):
        """Each quarter's origins and estimate, made together as a backtest makes them."""
        return list(estimate_by_quarter(self.case.returns, self.case.origins))

    def joint(self, at, horizon):
        part, dependence = next(each for each in self.quarters if at < each[0].stop)
        estimated = dependence.at(at - part.start)
        return self.case.joint(at, horizon, markets=self.markets, estimated=estimated)

    def past(self, tickers):
        """The daily simple return of equal holdings in these, on every day."""
        return np.expm1(self.case.returns[tickers]).mean(axis=1)

    def came(self, tickers, horizon):
        """The same over the horizon, by origin."""
        outcomes = np.where(self.case.listed, self.case.outcomes[horizon], np.nan)
        return sample_means(outcomes[:, self.case.returns.columns.get_indexer(tickers)])

    def listed(self, tickers, at):
        return list(self.case.returns.columns[self.case.listed[at]].intersection(tickers))

    def nearest(self, ticker, among, count):
        """The stocks that were most correlated with a ticker before the first origin."""
        before = self.case.returns.iloc[: self.case.origins[0]].tail(250)
        others = before[among].drop(columns=ticker, errors="ignore").dropna(axis=1, thresh=200)
        return list(others.corrwith(before[ticker]).nlargest(count).index)


def equal(tickers):
    return pd.Series(1 / len(tickers), tickers)


def trailing_mean(series, half_life):
    return series.ewm(halflife=half_life, ignore_na=True).mean().to_numpy()


def worst_origins(study, tickers, book, horizon, count):
    """Where `tickers` fell most beside their recent volatility."""
    case, moves = study.case, study.came(tickers, horizon)
    volatilities = np.sqrt(trailing_mean(study.past(tickers) ** 2, DEVIATION_HALF_LIFE))
    usable = case.dates.year.isin(study.years) & ~np.isnan(moves + study.came(book, horizon))
    chosen = []
    for at in np.flatnonzero(usable)[(moves / volatilities[case.origins])[usable].argsort()]:
        if len(chosen) < count and all(abs(at - other) >= horizon for other in chosen):
            chosen.append(at)
    return chosen


def stresses(study, given, book, periods=PERIODS):
    """A row a period: our error and the trailing beta's, and whether each one's 90% band held."""
    tickers, rows = study.markets.get(given, [given]), []
    x, y = study.past(tickers), study.past(book)
    x, y = x.where(y.notna()), y.where(x.notna())
    xx, xy, yy = (trailing_mean(each, BETA_HALF_LIFE) for each in (x * x, x * y, y * y))
    for horizon, count in periods.items():
        moves, outcomes = study.came(tickers, horizon), study.came(book, horizon)
        for at in worst_origins(study, tickers, book, horizon, count):
            joint, day = study.joint(at, horizon), study.case.origins[at]
            held = equal(study.listed(book, at))
            risk = joint.given({given: moves[at]}, draws=DRAWS).portfolio(held)
            mild, crash = (
                joint.given({given: move}, draws=400).mean()[held.index].mean() / move
                for move in (-0.02, -0.2)
            )
            low, high = risk.quantile([0.05, 0.95])
            beta = xy[day] / xx[day]
            beta_error = beta * moves[at] - outcomes[at]
            beta_band = 1.645 * np.sqrt(horizon * (yy[day] - beta * xy[day]))
            rows.append(
                {
                    "horizon": horizon,
                    "ours": (risk.mean - outcomes[at]) ** 2,
                    "peer": beta_error**2,
                    "held": low <= outcomes[at] <= high,
                    "peer held": abs(beta_error) <= beta_band,
                    "mild": mild,
                    "crash": crash,
                }
            )
    return pd.DataFrame(rows)


def stress_figures(pieces):
    rows = pd.concat(pieces)
    means = rows.groupby("horizon").mean()
    ratios, bends = np.sqrt(means["ours"] / means["peer"]), means["crash"] / means["mild"]
    return {
        "Periods": len(rows),
        "Error over the trailing beta's, by horizon": ", ".join(f"{x:.2f}" for x in ratios),
        "Mean": f"{ratios.mean():.3f}",
        "90% band held": f"{rows['held'].mean():.0%}",
        "The trailing beta's": f"{rows['peer held'].mean():.0%}",
        "Beta at -20% over -2%": ", ".join(f"{x:.2f}" for x in bends),
    }


def tracking(study, pairs):
    """A row for every tenth origin and pair of a book and its benchmark: variances of the gap."""
    case, rows = study.case, []
    gaps = [study.past(book) - study.past(benchmark) for book, benchmark in pairs]
    trailing = [trailing_mean(gap**2, DEVIATION_HALF_LIFE) for gap in gaps]
    usable = np.flatnonzero(case.dates.year.isin(study.years)[: -max(HORIZONS)])
    for at in usable[::TRACKED_DAYS]:
        day = case.origins[at]
        daily, monthly = (study.joint(at, horizon).covariance() for horizon in (1, 21))
        for number, sides in enumerate(pairs):
            book, benchmark = (study.listed(each, at) for each in sides)
            if book and benchmark:
                active = equal(book).sub(equal(benchmark), fill_value=0)
                active = active.reindex(daily.index, fill_value=0)
                month = case.outcomes[21][at, case.returns.columns.get_indexer(daily.index)]
                month = np.nan_to_num(month) @ active
                rows.append(
                    {
                        "pair": number,
                        "came": gaps[number].iloc[day + 1 : day + 1 + TRACKED_DAYS].pow(2).mean(),
                        "ours": active @ daily @ active,
                        "peer": trailing[number][day],
                        "month": month**2 / (active @ monthly @ active),
                        "peer month": month**2 / (21 * trailing[number][day]),
                    }
                )
    return pd.DataFrame(rows)


def tracking_figures(rows):
    ratios = rows[["ours", "peer"]].rdiv(rows["came"], axis=0)
    qlike = (ratios - np.log(ratios) - 1).mean()
    return {
        "Realised over forecast": f"{ratios['ours'].mean() ** 0.5:.2f}",
        "Over the trailing deviation": f"{ratios['peer'].mean() ** 0.5:.2f}",
        "QLIKE less the trailing deviation's": f"{qlike['ours'] - qlike['peer']:+.3f}",
        "At 21 days": f"{rows['month'].mean() ** 0.5:.2f}",
        "The trailing deviation's": f"{rows['peer month'].mean() ** 0.5:.2f}",
    }


def alone_figures(study, fund):
    """A fund's pinball loss when held alone, and so looked through, over its own forecast's."""
    case, figures = study.case, {}
    is_fund, usable = case.returns.columns == fund, case.dates.year.isin(study.years)
    weights = 1.0 * (case.listed & is_fund)[None]
    made = forecast_portfolios(case.returns, case.origins, case.stocks, weights)
    for horizon in HORIZONS:
        own = np.expm1(case.stocks[horizon].quantiles[:, is_fund.argmax()])
        both = np.stack([made[horizon][0, :, : len(LEVELS)], own], axis=1)
        came = study.came([fund], horizon)
        errors = (came[:, None, None] - both)[usable & ~np.isnan(came)]
        held, own = (errors * (LEVELS - (errors < 0))).mean(axis=(0, 2))
        figures[f"Pinball loss at {horizon}"] = f"{held / own:.3f}"
        figures[f"Below 5% at {horizon}"] = "{:.1%}, {:.1%}".format(*(errors[..., 1] < 0).mean(0))
    return figures


def show(rows):
    print(markdown(pd.DataFrame(rows).T.rename_axis("").reset_index()), end="\n\n", flush=True)


def the_dow(closes, years):
    stocks = list(closes["dow30"])
    joined = closes["dow30"].join(closes["funds"][["SPY", "DIA"]], how="inner")
    study = Study(Case.of_closes(joined, "2005-01-03"), years, {})
    singles = [(x, study.nearest(x, stocks, 5)) for x in stocks if x != "V"]  # V is listed late
    show(
        {
            "The Dow, given SPY": stress_figures([stresses(study, "SPY", stocks)]),
            "The Dow, given DIA": stress_figures([stresses(study, "DIA", stocks)]),
            "Five like stocks, given one": stress_figures(
                stresses(study, *each, FEW_PERIODS) for each in singles
            ),
        }
    )
    tens = [stocks[first::3] for first in range(3)]
    pairs = [(stocks, ["SPY"]), (stocks, ["DIA"])]
    pairs += [(ten, benchmark) for benchmark in (["SPY"], stocks) for ten in tens]
    rows = tracking(study, pairs)
    groups = {
        "The Dow against SPY": [0],
        "The Dow against DIA": [1],
        "Ten of it against SPY": [2, 3, 4],
        "Ten of it against all": [5, 6, 7],
    }
    show({name: tracking_figures(rows[rows["pair"].isin(own)]) for name, own in groups.items()})
    show({"SPY alone: looked through, and its own": alone_figures(study, "SPY")})


def the_sp500(closes, years):
    stocks, funds = list(closes["sp500"]), closes["funds"].filter(regex="^XL")
    joined = closes["sp500"].join([closes["funds"]["SPY"], funds], how="inner")
    study = Study(Case.of_closes(joined, "2013-03-01"), years, {})
    if not study.case.dates.year.isin(years).any():
        return
    sectors = [(fund, study.nearest(fund, stocks, SECTOR_STOCKS)) for fund in funds]
    show(
        {
            "The S&P 500, given SPY": stress_figures([stresses(study, "SPY", stocks)]),
            "A sector's stocks, given its fund": stress_figures(
                stresses(study, *each, FEW_PERIODS) for each in sectors
            ),
        }
    )
    rows = tracking(study, [(stocks, ["SPY"]), *((book, [fund]) for fund, book in sectors)])
    show(
        {
            "The S&P 500 against SPY": tracking_figures(rows[rows["pair"] == 0]),
            "A sector's stocks against its fund": tracking_figures(rows[rows["pair"] > 0]),
        }
    )


def merged_markets(closes):
    """One file of up to 30 stocks a market, which have closes throughout, and their names."""
    parts = {}
    for name in MARKETS:
        whole = closes[name].loc[:, (closes[name]["2005":] > 0).mean() > 0.98]
        parts[name] = whole.sample(min(30, whole.shape[1]), axis=1, random_state=0)
    merged = pd.concat(parts.values(), axis=1, sort=True)
    return merged, {name: list(each) for name, each in parts.items()}


def three_markets(closes, years):
    merged, markets = merged_markets(closes)
    study = Study(Case.of_closes(merged, "2005-01-03", "24/5"), years, markets)
    pieces = (
        stresses(study, given, book)
        for given in markets
        for name, book in markets.items()
        if name != given
    )
    show({"One market, given another": stress_figures(pieces)})


def timings(stocks=500, repeats=5):
    """Processor seconds, the least of several runs, on simulated returns."""
    random = np.random.default_rng(0)
    values = random.normal(0, 0.01, (1200, stocks)) + random.normal(0, 0.01, (1200, 1))
    returns = pd.DataFrame(values, pd.bdate_range("2010", periods=1200))
    quantiles = pd.DataFrame(np.tile(0.01 * SCORES, (stocks, 1)))
    seconds = {"A first stress, which also estimates the correlations": [], "Each further one": []}
    for _ in range(repeats):
        joint = JointForecast(quantiles=quantiles, returns=returns, horizon=1)
        for taken in seconds.values():
            began = time.process_time()
            joint.given(market=-0.1).portfolio("equal")
            taken.append(time.process_time() - began)
    show({name: {"Seconds": f"{min(taken):.3f}"} for name, taken in seconds.items()})


PARTS = {"dow": the_dow, "sp500": the_sp500, "markets": three_markets}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prices", type=Path)
    parser.add_argument("--years", type=int, nargs=2, default=(2000, 2020), help="first and last")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=[*PARTS])
    arguments = parser.parse_args()
    if arguments.prices:
        names = (*MARKETS, "sp500", "funds")
        files = {name: pd.read_parquet(arguments.prices / f"{name}.parquet") for name in names}
        for part in arguments.only:
            PARTS[part](files, range(arguments.years[0], arguments.years[1] + 1))
    else:
        timings()

"""The figures of docs/stock-models.md: python -m benchmarks.stock_accuracy --prices DIR"""

import argparse
from collections import defaultdict
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import MARKETS, markdown, observed_market, price_files
from drnflow.data.markets import BUILT_IN_CALENDARS
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.distributions.samples import dispersions, sample_means
from drnflow.distributions.scores import pinball_losses
from drnflow.evaluation.skill import measure_skill
from drnflow.features.history import align
from drnflow.models.registry import build_models
from drnflow.models.walk_forward import HorizonWork, Unit, run_unit
from drnflow.risk.margins.dispersion import BAND_LEVELS
from drnflow.settings import Settings

HORIZONS = (1, 5, 21)
SETTINGS = {"cumulative": True, "smoothing": 1, "horizons": HORIZONS}
OURS = ("pooled", "drn_volatility", "ensemble")
PEERS = ("garch", "ewma")
PERIODS = {"Up to 2011": slice(None, "2011"), "2012 to 2015": slice("2012", None)}


def stock_losses(quantiles, outcomes):
    flat = pinball_losses(quantiles.reshape(-1, len(LEVELS)), outcomes.ravel(), LEVELS)
    return sample_means(flat.reshape(outcomes.shape))


def measures(model, stocks, medians, outcomes):
    """Series by origin. Breaches are shares of all stocks, and of each fifth by volatility."""
    quantiles, band = stocks.quantiles, stocks.dispersion_band
    yield model, stock_losses(quantiles, outcomes)
    if band is not None:
        actual = dispersions(outcomes)
        yield f"{model} band", pinball_losses(band, actual, np.array(BAND_LEVELS))
        inside = (band[:, 0] <= actual) & (actual <= band[:, 2])
        yield f"{model} coverage", np.where(np.isnan(actual), np.nan, inside)
    if model in PEERS:
        yield f"{model} moved", stock_losses(quantiles + medians, outcomes)
    if model == "ensemble":
        yield "centred", stock_losses(quantiles - medians, outcomes)
        widths = np.where(np.isnan(outcomes), np.nan, quantiles[..., 7] - quantiles[..., 1])
        fifths = np.ceil(5 * pd.DataFrame(widths).rank(axis=1, pct=True).to_numpy())
        for level in (0, 1):
            below = np.heaviside(quantiles[..., level] - outcomes, 0)
            yield f"breach {level} 0", sample_means(below)
            for fifth in range(1, 6):
                yield (
                    f"breach {level} {fifth}",
                    sample_means(np.where(fifths == fifth, below, np.nan)),
                )


def backtest(observed, history, windows, names):
    """A table of `measures` for each horizon, with a row an origin."""
    built = build_models(Settings(**SETTINGS, models=names))
    models = tuple(each for each in built if each.name in names)
    parts = defaultdict(lambda: defaultdict(list))
    for window in windows:
        origins = window.origins(history)
        starts = origins + len(observed.dates) - len(history.dates)
        work = tuple(HorizonWork(horizon, origins, models) for horizon in HORIZONS)
        outputs = run_unit(history, Unit(observed.market, window, work, seed=0))
        for horizon, made in groupby(outputs, lambda output: output.horizon):
            forecasts = {output.model: output.forecasts.stocks for output in made}
            ends = np.where(starts + horizon < len(observed.dates), starts + horizon, -1)
            outcomes = observed.quantity.outcomes(observed.settled, starts, ends)
            outcomes[~history.listed[origins]] = np.nan
            medians = forecasts["ensemble"].quantiles[..., [4]]
            for model, stocks in forecasts.items():
                for name, values in measures(model, stocks, medians, outcomes):
                    parts[horizon][name].append(pd.Series(values, history.dates[origins]))
    return {
        horizon: pd.DataFrame({name: pd.concat(series) for name, series in columns.items()})
        for horizon, columns in parts.items()
    }


def ratio(runs, model, peers, horizon, days=slice(None)):
    """The mean over runs of a loss over the better peer's, with its 95% interval.

    Markets move together, so their scaled losses are added up by date before the interval is found.
    """
    scaled = []
    for run in runs:
        losses = run[horizon].loc[days, [model, *peers]].dropna()
        pair = losses[[model, losses[list(peers)].mean().idxmin()]].set_axis([0, 1], axis=1)
        scaled.append(pair / pair[1].sum())
    daily = pd.concat(scaled).groupby(level=0).sum().to_numpy()
    skill = measure_skill(*daily.T, horizon)
    digits = 4 if skill.high - skill.low < 0.002 else 3
    return "{:.{n}f} ({:.{n}f} to {:.{n}f})".format(
        1 - skill.skill, 1 - skill.high, 1 - skill.low, n=digits
    )


def ratio_table(rows):
    """`rows` maps a label to the runs, the model, its peers, and optionally the days."""
    cells = [
        {"": label} | {f"k={k}": ratio(runs, model, peers, k, *days) for k in HORIZONS}
        for label, (runs, model, peers, *days) in rows.items()
    ]
    return markdown(pd.DataFrame(cells))


def share_table(runs, columns):
    """`columns` maps a heading to a horizon and a measure."""
    cells = [
        {"": name}
        | {head: f"{run[k][measure].mean():.2%}" for head, (k, measure) in columns.items()}
        for name, run in runs.items()
    ]
    return markdown(pd.DataFrame(cells))


def tables(alone, with_others):
    three = [alone[market] for market in MARKETS]

    def cases(model, peers):
        rows = {"Three markets": (three, model, peers)}
        rows |= {name: (three, model, peers, days) for name, days in PERIODS.items()}
        return rows | {name: ([run], model, peers) for name, run in alone.items()}

    yield "ensemble over the better peer", ratio_table(cases("ensemble", PEERS))
    moved = [f"{peer} moved" for peer in PEERS]
    for title, runs in {"Three markets": three, "sp500": [alone.get("sp500")]}.items():
        if runs[0] is not None:
            rows = {name: (runs, name, PEERS) for name in OURS[:2]}
            rows |= {f"ensemble over {name}": (runs, "ensemble", [name]) for name in OURS[:2]}
            rows["ensemble, with its medians at zero"] = runs, "centred", PEERS
            rows["ensemble, over peers given its medians"] = runs, "ensemble", moved
            rows["ewma over garch"] = runs, "ewma", ["garch"]
            yield f"{title}: each model", ratio_table(rows)
    others = {"Three markets": (list(with_others.values()), "ensemble", PEERS)}
    others |= {name: ([run], "ensemble", PEERS) for name, run in with_others.items()}
    yield "With the other markets' closes", ratio_table(others)
    for level in (0, 1):
        columns = {f"Fifth {n}" if n else "All": (1, f"breach {level} {n}") for n in range(6)}
        yield f"Breaches of the {LEVELS[level]:.0%} quantile, k=1", share_table(alone, columns)
    yield "Dispersion over HAR", ratio_table(cases("ensemble band", ["ewma band"]))
    columns = {
        f"{name} k={k}": (k, f"{name} coverage") for name in ("ensemble", "ewma") for k in HORIZONS
    }
    yield "Coverage of the dispersion's 90% band", share_table(alone, columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prices", type=Path, required=True, help=f"holds {MARKETS} as Parquet")
    folder = parser.parse_args().prices
    markets = {
        name: observed_market(file, BUILT_IN_CALENDARS[name], **SETTINGS)
        for name, file in price_files(folder).items()
    }
    alone = {name: backtest(*market, OURS + PEERS) for name, market in markets.items()}
    with_others = {}
    for name, (observed, history, windows) in markets.items():
        others = [market[0] for other, market in markets.items() if other != name]
        run = backtest(observed, align(observed, others, history.dates[0]), windows, OURS)
        with_others[name] = {k: run[k].join(alone[name][k][list(PEERS)]) for k in HORIZONS}
    if (file := folder / "sp500.parquet").is_file():
        sp500 = observed_market(file, "XNYS", **SETTINGS, start="2013-03-01")
        alone["sp500"] = backtest(*sp500, OURS + PEERS)
    for title, table in tables(alone, with_others):
        print(f"## {title}\n\n{table}\n")


if __name__ == "__main__":
    main()

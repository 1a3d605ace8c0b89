"""What qualifies a run's figures: what they are of, and what may flatter them."""

import json
import shlex
from collections.abc import Iterator

import pandas as pd

from drnflow.data.markets import Market
from drnflow.errors import option
from drnflow.reports.blocks import marked
from drnflow.reports.view import View
from drnflow.reports.wording import (
    KIND_NAMES,
    ahead,
    counted,
    joined,
    market_title,
    model_title,
    sampled,
)
from drnflow.store.manifest import Manifest

_CLOSES_COMPARED = pd.Timedelta(days=30)


def qualifiers(manifest: Manifest) -> list[str]:
    """What has to be known of any forecast in the folder."""
    notes = []
    if manifest.simulated:
        notes.append(_caveat("These prices are simulated, and say nothing about a real market."))
    if manifest.settings["smoothing"] > 1:
        notes.append(
            _caveat(
                "Smoothed returns are changes in a moving average: largely predictable by "
                "construction, and not tradable.",
                remedy=f"{option('cumulative', True)} forecasts returns that are.",
            )
        )
    if manifest.replayed:
        notes.append(_caveat("Some days were replayed afterwards, so “live” is no proof."))
    return notes


def doubts(view: View) -> list[str]:
    """What has to be known before one target's scores are trusted."""
    notes = [*_fit_warnings(view), _survivorship(view), *_revisions(view), _later_closes(view)]
    return [note for note in notes if note]


def features(view: View, horizon: int) -> Iterator[str]:
    """Whether each of the user's features helped, by the first model whose fits say so."""
    if not view.manifest.features:
        return
    fits = (view.fit_details(model, horizon, "features") for model in view.tables.models)
    newest = next((dict(each.iloc[-1].dropna()) for each in fits if len(each)), {})
    for name in view.manifest.features:
        found = newest.get(name, {})
        if "loss_ratio" not in found:
            yield f"The feature {name} is not used: no fit has had enough of its values yet."
            continue
        gain, margin = 1 - found["loss_ratio"], 2 * found["error"]
        result = "helped" if gain > margin else "brought no clear gain"
        size = f"{abs(gain):.2%} {'less' if gain > 0 else 'more'} pinball loss (± {margin:.2%})"
        use = f"has {found['weight']:.0%} of its full weight" if found["weight"] else "is not used"
        yield (
            f"The feature {name} {result} {ahead(horizon)}: {size} over "
            f"{counted(found['days'], 'day')} before the newest fit. It {use}."
        )


def _caveat(text: str, remedy: str = "") -> str:
    return marked(text, "caveat", remedy=remedy)


def _fit_warnings(view: View) -> list[str]:
    """What models said of their own fits, under `warning` in a fit's details."""
    fits = view.tables.rows("windows", ["model", "details"]).to_pylist()
    said = ((fit["model"], json.loads(fit["details"]).get("warning")) for fit in fits)
    sentences = dict.fromkeys(f"{model_title(model)}: {text}" for model, text in said if text)
    return [_caveat(sentence) for sentence in sentences]


def _later_closes(view: View) -> str | None:
    """Where scored returns could be traded, and an input market closes after the target."""
    last = view.newest()
    if view.is_smoothed or len(view.manifest.markets) < 2 or last is None or not view.summary:
        return None
    closes = {
        name: Market(name, market.calendar).closing_times(last - _CLOSES_COMPARED, last)
        for name, market in view.manifest.markets.items()
    }
    delays = {name: (times - closes[view.target]).median() for name, times in closes.items()}
    later = [market_title(name) for name, delay in delays.items() if delay > pd.Timedelta(0)]
    if not later:
        return None
    return _caveat(
        f"{market_title(view.target)} forecasts use the later closes of {joined(later)}, so "
        "nobody could have traded on them.",
        remedy=f"For the skill without those, backtest into a new folder with "
        f"{option('markets', view.target)} and {option('target', view.target)}, and no option "
        "that names another market.",
    )


def _survivorship(view: View) -> str | None:
    markets = {name: market for name, market in view.manifest.markets.items() if market.tickers > 1}
    without_list = [market_title(name) for name in markets if markets[name].survivors_only]
    partly_priced = view.quality.loc[view.quality["kind"] == "member_coverage", "market"].unique()
    causes = []
    if without_list:
        causes.append(f"no past members are known for {joined(without_list)}")
    if len(partly_priced):
        titles = [market_title(name) for name in partly_priced]
        causes.append(f"some members of {joined(titles)} have no prices")
    return _caveat(f"Survivorship bias: {'; '.join(causes)}.") if causes else None


def _revisions(view: View) -> Iterator[str]:
    """Where one figure covers forecasts by different code, or by code that is no longer in use."""
    last_used = view.tables.contents.groupby(["model", "kind", "revision"])["origin_date"].max()
    revisions: dict[tuple[str, str], set[str]] = {}
    newest: dict[str, str] = {}
    for model, kind, revision in last_used.sort_values(kind="stable").index:
        revisions.setdefault((model, kind), set()).add(revision)
        newest[model] = revision

    models, title = view.tables.models, market_title(view.target)
    for kind, name in KIND_NAMES.items():
        mixed = [model_title(each) for each in models if len(revisions.get((each, kind), ())) > 1]
        if mixed:
            yield _caveat(f"The {name} of {title} mixes versions or options of {sampled(mixed)}.")
    outdated = [
        model_title(model)
        for model in models
        if (model, "backtest") in revisions and newest[model] not in revisions[model, "backtest"]
    ]
    if outdated:
        folder = shlex.quote(str(view.tables.folder.path))
        yield _caveat(
            f"The backtest of {sampled(outdated)} was made by other code or options than the "
            "newest forecast.",
            remedy=f"`drnflow backtest --out {folder}` remakes it.",
        )

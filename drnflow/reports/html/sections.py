"""The words and tables of the page and of a notebook's view, and their rendering as HTML."""

from typing import Any

import pandas as pd

from drnflow.reports.results import Results
from drnflow.reports.verdict import Standing, caveats, judge, standing, stronger_baseline
from drnflow.reports.wording import KIND_NAMES, ahead, counted, percent, spans
from drnflow.store.schemas import REFERENCES

_DAYS_LISTED = 10


def render(template: str, results: Results, **more: Any) -> str:
    """Every value is escaped, so a ticker or a path is only ever text."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("drnflow.reports.html"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {each.__name__: each for each in (ahead, counted, percent, shown, spans)}
    environment.globals |= {"kind_names": KIND_NAMES, "standing": standing, "Standing": Standing}
    summary = results.summary()
    records = {kind: summary[summary["kind"] == kind] for kind in ("live", "caught_up", "backtest")}
    records = {kind: rows for kind, rows in records.items() if len(rows)}
    return environment.get_template(template).render(
        run=results,
        manifest=results.manifest,
        records=records,
        verdicts=[judge(rows, results.headline_model, kind) for kind, rows in records.items()],
        references=[name for name in REFERENCES if name in results.models],
        caveats=caveats(results),
        daily=(results.contents["kind"] != "backtest").any(),
        newest=newest_forecast(results),
        **more,
    )


def shown(value: Any, form: str = "") -> str:
    return "" if pd.isna(value) else format(value, form)


def newest_forecast(results: Results) -> list[dict[Any, Any]]:
    """The headline model's rows, one a horizon, from its last origin."""
    listed = results.contents[results.contents["model"] == results.headline_model]
    if listed.empty:
        return []
    origin = listed["origin_date"].max()
    rows = results.select("moments", origins=[origin], model=results.headline_model)
    flags = listed.loc[listed["origin_date"] == origin, ["horizon", "partial"]]
    return rows.merge(flags, on="horizon").sort_values("horizon").to_dict("records")


def day_tables(results: Results) -> dict[str, Any]:
    """The headline model's worst days and its latest daily ones, at its nearest scored horizon."""
    model, summary = results.headline_model, results.summary()
    own = summary[summary["model"] == model]
    if own.empty:
        return {}
    horizon = own["horizon"].min()
    kind = own.loc[own.loc[own["horizon"] == horizon, "n_days"].idxmax(), "kind"]
    baseline = stronger_baseline(summary, horizon, str(kind))
    columns = ["model", "cramer", "coverage_90", "n_stocks", "n_outside", "provisional"]
    scores = results.select("scores", columns, horizon=horizon).set_index("origin_date")
    days = scores[scores["model"] == model].assign(
        baseline=scores.loc[scores["model"] == baseline, "cramer"]
    )
    listed = results.listed(model, horizon).set_index("origin_date")
    days = days.join(listed[["target_date", "kind", "partial"]])

    def described(rows: pd.DataFrame) -> list[dict[Any, Any]]:
        columns, origins = ["q50", "realized_q50"], rows.index.tolist()
        medians = results.select("moments", columns, origins, model=model, horizon=horizon)
        rows = rows.join(medians.set_index("origin_date")[columns])
        returns = rows[["target_date", "q50"]].merge(
            results.outcomes(horizon), left_on="target_date", right_on="date"
        )
        misses = (returns["return"] - returns["q50"]).abs()
        furthest = returns.loc[misses.groupby(returns["date"]).idxmax()].set_index("date")
        return rows.join(furthest[["ticker", "return"]], on="target_date").to_dict("records")

    return {
        "horizon": horizon,
        "kind": kind,
        "baseline": baseline,
        "totals": days[["n_stocks", "n_outside", "provisional", "partial"]].sum().to_dict(),
        "count": len(days),
        "typical": days["cramer"].median(),
        "worst": described(days.nlargest(_DAYS_LISTED, "cramer")),
        "recent": described(days[days["kind"] != "backtest"].iloc[::-1].head(_DAYS_LISTED)),
    }

"""The figures of docs/evidence/smoothed.md: python -m benchmarks.accuracy --prices DIR"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

import drnflow
from benchmarks.common import MARKETS, markdown, price_files

CASES = {
    "ftse100": {},
    "dow30": {"target": "dow30"},
    "nikkei225": {"target": "nikkei225"},
    "ftse100 from 2004": {"start": "2004-01-01"},
    "ftse100, bandwidth 0.0003": {"bandwidth": 0.0003},
    "dow30, bandwidth 0.0003": {"target": "dow30", "bandwidth": 0.0003},
    "ftse100, raw returns": {"smoothing": 1},
    "the same, with no other market": {"smoothing": 1, "markets": ["ftse100"]},
}
SHOWN = [1, 5, 10]
LAST_DESIGN_DAY = pd.Timestamp("2011-12-31")


def ratios(scores: pd.DataFrame, model: str, reference: str) -> str:
    means = scores.groupby(["model", "horizon"])["cramer"].mean()
    return ", ".join(f"{ratio:.3f}" for ratio in (means[model] / means[reference])[SHOWN])


def every_model(run: drnflow.Run) -> pd.DataFrame:
    rows = []
    for model, own in run.summary().set_index("horizon").groupby("model", sort=False):
        rows.append(
            {
                "Model": f"`{model}`",
                **{f"k={k}": f"{1 - own.loc[k, 'skill_vs_persistence']:.3f}" for k in SHOWN},
                "Log density, k=1": f"{own.loc[1, 'log_density']:.3f}",
                "90% band, k=1 to 10": "{:.1%} to {:.1%}".format(
                    *own["coverage_90"].agg(["min", "max"])
                ),
            }
        )
    return pd.DataFrame(rows)


def ensemble_details(run: drnflow.Run) -> pd.DataFrame:
    summary = run.summary().set_index(["model", "horizon"])
    own = summary.loc["ensemble"]
    columns = {
        f"Skill against `{name}` (95% interval)": own.apply(
            lambda row, skill=f"skill_vs_{name}": (
                f"{row[skill]:+.1%} ({row[skill + '_low']:+.1%} to {row[skill + '_high']:+.1%})"
            ),
            axis=1,
        )
        for name in ("persistence", "carry")
    }
    for name in ("dispersion", "breadth"):
        ratio = own[f"{name}_error"] / summary.loc["persistence"][f"{name}_error"]
        columns[f"`{name}` error over today's"] = ratio.map("{:.3f}".format)
    best_other = summary["cramer"].drop("ensemble", level="model").groupby("horizon").min()
    columns["Cramer over the best other model's"] = (own["cramer"] / best_other).map(
        "{:.3f}".format
    )
    return pd.DataFrame(columns).rename_axis("k").reset_index()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prices", type=Path, required=True, help=f"holds {MARKETS} as Parquet")
    parser.add_argument("--models", default="all", help="of the first case")
    arguments = parser.parse_args()
    rows = []
    for case, changes in CASES.items():
        models = {"horizons": SHOWN} if changes else {"models": arguments.models}
        with tempfile.TemporaryDirectory() as out:
            files = price_files(arguments.prices)
            prices = {name: files[name] for name in changes.get("markets", MARKETS)}
            settings = {"prices": prices, "out": out, "report": False}
            run = drnflow.backtest(drnflow.Settings(**settings, **models, **changes))
            if not changes:
                print(markdown(every_model(run)), markdown(ensemble_details(run)), sep="\n\n")
            scores = run.scores
        reference = "trailing" if "smoothing" in changes else "persistence"
        design = scores["target_date"] <= LAST_DESIGN_DAY
        rows.append(
            {
                "Target": case,
                "Against": f"`{reference}`",
                "Up to 2011": ratios(scores[design], "ensemble", reference),
                "2012 to 2015": ratios(scores[~design], "ensemble", reference),
                "All days": ratios(scores, "ensemble", reference),
                "`drn`, all days": ratios(scores, "drn", reference),
            }
        )
    print("\n" + markdown(pd.DataFrame(rows)))


if __name__ == "__main__":
    main()

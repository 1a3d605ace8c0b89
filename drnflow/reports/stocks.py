"""Each stock's newest forecast."""

import numpy as np
import pandas as pd

from drnflow.distributions.quantile_functions import QUANTILES, cdf
from drnflow.reports.listing import Listing
from drnflow.reports.view import View
from drnflow.reports.wording import counted, day, percent, shown

_FALL = 0.05  # whose chance is given for each stock
_STOCKS_LISTED = 10


def most_at_risk(view: View, horizon: int, origin: pd.Timestamp) -> Listing:
    """The market's stocks with the lowest 5% quantile, whoever holds them."""
    rows = []
    for row in view.stocks(horizon, origin).sort_by("q05")[:_STOCKS_LISTED].to_pylist():
        quantiles = np.array([row[name] for name in QUANTILES])
        rows.append(
            {
                "ticker": row["ticker"],
                "5% value at risk": f"{np.expm1(row['q05']):+.1%}",
                "1% value at risk": f"{np.expm1(row['q01']):+.1%}",
                f"chance of a {_FALL:.0%} fall": percent(float(cdf(quantiles, np.log1p(-_FALL)))),
                "volatility": f"{row['volatility']:.1%}",
                "beta": shown(row["beta"], ".2f"),
            }
        )
    caption = f"At most risk in all of {view.target} from {day(origin)}, {view.returns_at(horizon)}"
    return Listing(caption, rows)


def every_stock(view: View, horizons: list[int], origin: pd.Timestamp) -> Listing:
    """A row a stock with all the horizons, so that a search for its ticker finds them together."""
    rows: dict[str, dict[str, str]] = {}
    for horizon in horizons:
        stocks, days = view.stocks(horizon, origin), counted(horizon, "day")
        names = {"q01": f"{days}: 1%", "q05": f"{days}: 5%", "q95": f"{days}: 95%"}
        simple = np.expm1([stocks[name].to_numpy() for name in names]).T.tolist()
        for ticker, figures in zip(stocks["ticker"].to_pylist(), simple, strict=True):
            cells = rows.setdefault(ticker, {"ticker": ticker})
            cells.update(zip(names.values(), map("{:+.1%}".format, figures), strict=True))
    coming = view.next_results(origin)
    for ticker, cells in rows.items():
        cells["next results"] = day(coming(ticker))
    caption = (
        f"Every stock of {view.target} from {day(origin)}: quantiles of {view.returns_at(None)}"
    )
    return Listing(caption, [rows[ticker] for ticker in sorted(rows)], folded=True)

"""What every model reads: one market's clean closes, each row as it was known on its own day."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from drnflow.data.cleaning.steps import CleanPrices
from drnflow.data.market_prices import Finding
from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.distributions.samples import sample_counts, sample_means
from drnflow.features.returns import fewest_needed, log_returns


class ResultsDays(NamedTuple):
    """When companies report: each array has a value an announcement, in order of row."""

    stocks: Integers  # columns of the panel
    rows: Integers  # the first whose close can react; known ahead, so it may be past the last
    timed: Flags  # where not set, the reaction may come a row later instead


@dataclass(frozen=True, kw_only=True)
class Panel:
    """What a model may see. Row t is a trading day, and uses nothing dated later.

    NaN marks what was not known: a missing or suspect price, a stock outside the index, or a day
    with too few stocks. The arrays are read-only.
    """

    markets: tuple[str, ...]  # the target first
    tickers: tuple[str, ...]  # of the target
    dates: pd.DatetimeIndex
    prices: Floats  # (days, tickers), cleaned
    raw_returns: Floats  # (days, tickers), one-day log returns of the prices
    listed: Flags  # (days, tickers), members with a close, be it hidden as a suspect jump
    market_returns: Floats  # (days, markets), mean raw return since the target's previous day
    usable: Flags  # (days,), whether the day can be an origin
    results: ResultsDays | None = None
    features: Mapping[str, Floats] = field(default_factory=dict)  # (days,) or (days, tickers)

    def __post_init__(self) -> None:
        for value in (*vars(self).values(), *self.features.values()):
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def before(self, stop: int) -> Self:
        """The first `stop` rows. The results dates stay whole, since they are known ahead."""
        return self._rows(slice(stop))

    def since(self, first: int) -> Self:
        """The rows from `first` on."""
        results = self.results
        if results is not None:
            is_later = results.rows >= first
            results = ResultsDays(
                stocks=results.stocks[is_later],
                rows=results.rows[is_later] - first,
                timed=results.timed[is_later],
            )
        return replace(self._rows(slice(first, None)), results=results)

    def _rows(self, rows: slice) -> Self:
        return replace(
            self,
            dates=self.dates[rows],
            prices=self.prices[rows],
            raw_returns=self.raw_returns[rows],
            listed=self.listed[rows],
            market_returns=self.market_returns[rows],
            usable=self.usable[rows],
            features={name: values[rows] for name, values in self.features.items()},
        )


def known_panel(clean: CleanPrices, min_stocks: int) -> tuple[Panel, Floats, list[Finding]]:
    """One market as each day saw it: without non-members, and without jumps still in doubt.

    Returns:
        The panel; (days,) how many stocks' returns each day needs to be usable; and a finding for
        each thin day, which has fewer.
    """
    hidden = clean.suspect | ~clean.member
    returns = log_returns(clean.prices)
    returns[hidden] = np.nan
    counts = sample_counts(returns)
    fewest = fewest_needed(counts, min_stocks)
    thin = counts < fewest
    returns[thin] = np.nan
    panel = Panel(
        markets=(clean.market.name,),
        tickers=clean.tickers,
        dates=clean.dates,
        prices=np.where(hidden, np.nan, clean.prices) if hidden.any() else clean.prices,
        raw_returns=returns,
        listed=clean.member & (clean.suspect | ~np.isnan(clean.prices)),
        market_returns=np.nan_to_num(sample_means(returns))[:, None],
        usable=~thin,
    )
    findings = [
        Finding(
            clean.market.name,
            "thin_day",
            seen=f"{counts[row]} one-day returns, where {fewest[row]:.0f} are needed",
            done="the day's returns are not used",
            date=clean.dates[row],
        )
        for row in np.flatnonzero(thin).tolist()
        if row > 0  # the first prices cannot have a return
    ]
    return panel, fewest, findings

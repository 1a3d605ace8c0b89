"""The headline model of tradable returns, from a DataFrame of closes and with no folder."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from safetensors import SafetensorError
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from drnflow import __version__
from drnflow.data.cleaning.steps import CleanPrices, clean_prices
from drnflow.data.market_prices import Finding, MarketPrices
from drnflow.data.markets import LONGEST_GAP, Market
from drnflow.data.readers import read_closes, read_events, read_feature
from drnflow.data.readers.names import listed, ticker_of
from drnflow.errors import InputError
from drnflow.features.outside import with_days_to_come, with_outside
from drnflow.features.panel import Panel, known_panel
from drnflow.features.quantity import describe_returns
from drnflow.files import replacing
from drnflow.risk.joint import JointForecast
from drnflow.risk.margins.headline import fit_headline, predict_headline
from drnflow.risk.margins.return_model import PREMIUM
from drnflow.state import State

Source = pd.DataFrame | Path | str
Features = Mapping[str, pd.Series | Source]

FEWEST_DAYS = 235  # a year on the exchanges with the most holidays
FEWEST_STOCKS = 2
_FEWEST_PERIODS = 4  # of the longest horizon
_MARKET = "prices"
_TOLD = {
    "No usable close on the last day": ["no_close"],
    "A jump is still in doubt": ["pending"],
    "Cleaning changed the prices of": ["split", "unit_change", "level_break", "spike"],
}


class RiskModel(BaseEstimator):
    """Forecasts the joint distribution of stocks' returns from their daily closes.

    It is the `ensemble` of a cumulative run, and a scikit-learn estimator. It writes no file.

    Args:
        horizons: the numbers of trading days to fit for.
        premium: the yearly simple return that is expected of an index's stocks. It may be 0.
        adjusted: whether the closes are surely adjusted for splits, so that none is undone.

    After `fit`, `findings_` lists what reading and cleaning saw and changed, and `coefficients_`
    has a row a coefficient and a column a horizon.

    >>> import drnflow
    >>> prices = drnflow.simulate_markets("2023-01-01", "2024-06-28", stocks=8)["sim_london"]
    >>> RiskModel(horizons=[21]).fit(prices).predict(horizon=21).covariance().shape
    (8, 8)
    """

    def __init__(
        self,
        horizons: Sequence[int] = (1, 5, 21),
        *,
        premium: float = PREMIUM,
        adjusted: bool = False,
    ):
        self.horizons, self.premium, self.adjusted = horizons, premium, adjusted

    def fit(
        self,
        prices: Source,
        y: object = None,
        *,
        events: Source | None = None,
        features: Features | None = None,
    ) -> Self:
        """Learn the coefficients, which all stocks share.

        Args:
            prices: closes, with a row a date and a column a ticker, or a file of them.
            y: not used.
            events: results dates: ticker, date and optionally timing.
            features: by name, a dated series, or a table with a column a ticker.
        """
        if isinstance(y, Source):
            raise InputError("y is not used. Give results dates by name: fit(prices, events=...).")
        horizons = np.ravel(self.horizons).tolist()
        if not horizons or not all(isinstance(days, Integral) and days > 0 for days in horizons):
            raise InputError(f"horizons is {self.horizons!r}; give days, such as (1, 5, 21).")
        if not (isinstance(self.premium, Real) and abs(self.premium) < 1):
            raise InputError(f"premium is {self.premium!r}; give a yearly return, such as 0.05.")
        inputs = _read(prices, events, features, self.adjusted, max(horizons))
        self._states = {
            days: fit_headline(inputs.panel.at_horizon(days), float(self.premium))
            for days in sorted(set(horizons))
        }
        self._inputs: _Inputs | None = inputs
        self._learnt = _outside_names(inputs.panel)
        self.findings_ = inputs.findings
        self.n_features_in_ = len(inputs.labels)
        self.feature_names_in_ = inputs.labels.to_numpy(object)
        return self

    def predict(
        self,
        prices: Source | None = None,
        horizon: int = 21,
        events: Source | None = None,
        features: Features | None = None,
    ) -> JointForecast:
        """The forecast from the last row of `prices`, without a new fit.

        Args:
            prices: a year or more of closes, of any tickers; by default, those given to `fit`.
            horizon: one of `horizons`.
            events, features: by default, those given to `fit`.
        """
        check_is_fitted(self)
        if horizon not in [*self._states]:
            raise InputError(
                f"The model is fitted for the horizons {[*self._states]}, not {horizon!r}. Give "
                f"one of them, or fit RiskModel(horizons=[{horizon!r}])."
            )
        inputs = self._inputs_for(prices, events, features)
        panel = inputs.panel.at_horizon(horizon)
        stocks = predict_headline(self._states[horizon], panel, np.array([len(panel.dates) - 1]))
        shares = stocks.results_share
        return JointForecast(
            quantiles=pd.DataFrame(stocks.quantiles[0], inputs.labels),
            returns=pd.DataFrame(panel.raw_returns, panel.dates, inputs.labels, copy=False),
            horizon=horizon,
            results_share=None if shares is None else pd.Series(shares[0], inputs.labels),
            quantity=describe_returns(1, True, inputs.received.simulated, horizon),
        )

    @property
    def coefficients_(self) -> pd.DataFrame:
        """A row for each member's coefficient, and a column a horizon."""
        check_is_fitted(self)
        named = {
            days: {
                (member, name): value
                for member, info in state.info.items()
                for group in info.values()
                if isinstance(group, Mapping)
                for name, value in group.items()
            }
            for days, state in self._states.items()
        }
        return pd.DataFrame(named).rename_axis(index=["model", "coefficient"], columns="horizon")

    def save(self, path: Path | str) -> None:
        """Write the options and the fit, without the prices, as one safetensors file."""
        check_is_fitted(self)
        fits = {
            str(days): np.frombuffer(state.to_bytes(), np.uint8)
            for days, state in self._states.items()
        }
        options = {"premium": float(self.premium), "adjusted": bool(self.adjusted)}
        info = {"drnflow": __version__, "options": options, "learnt": sorted(self._learnt)}
        with replacing(Path(path)) as temporary:
            temporary.write_bytes(State(fits, info).to_bytes())

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """The model that `save` wrote. Give its `predict` the prices."""
        try:
            saved = State.from_bytes(Path(path).read_bytes())
            states = {
                int(days): State.from_bytes(fit.tobytes()) for days, fit in saved.arrays.items()
            }
            version, options, learnt = (saved.info[key] for key in ("drnflow", "options", "learnt"))
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise InputError(
                f"{path} is not a saved RiskModel ({error}). Give a file that save() wrote."
            ) from error
        if version != __version__:
            raise InputError(
                f"{path} was fitted by drnflow {version}, and this is {__version__}. Fit it again."
            )
        model = cls(tuple(sorted(states)), **options)
        model._states, model._learnt, model._inputs = (
            dict(sorted(states.items())),
            set(learnt),
            None,
        )
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_states")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.two_d_array = False  # prices need their dates
        return tags

    def _inputs_for(
        self, prices: Source | None, events: Source | None, features: Features | None
    ) -> "_Inputs":
        if fitted := self._inputs:
            if prices is None and events is None and features is None:
                return fitted
            events = fitted.events if events is None else events
            features = {**fitted.features, **(features or {})}
            prices = (
                fitted.received.closes.set_axis(fitted.labels, axis=1) if prices is None else prices
            )
        if prices is None:
            raise InputError("A loaded model holds no prices. Give them: predict(prices).")
        inputs = _read(prices, events, features, self.adjusted, max(self._states))
        given = _outside_names(inputs.panel)
        if new := sorted(given - self._learnt):
            raise InputError(f"The model was fitted without {new[0]}. Give fit the same inputs.")
        if lacking := sorted(self._learnt - given):
            raise InputError(
                f"The model was fitted with {lacking[0]}. Give predict the same inputs."
            )
        return inputs


@dataclass(frozen=True)
class _Inputs:
    """What a caller gave, read and cleaned."""

    received: MarketPrices
    clean: CleanPrices
    panel: Panel
    labels: pd.Index  # the caller's own name for each of the panel's tickers
    events: pd.DataFrame | None
    features: Mapping[str, pd.Series | pd.DataFrame]
    findings: pd.DataFrame


def _outside_names(panel: Panel) -> set[str]:
    names = {f"the feature {name}" for name in panel.features}
    return names if panel.results is None else {"events", *names}


def _read(
    prices: Source, events: Source | None, features: Features | None, adjusted: bool, horizon: int
) -> _Inputs:
    if not isinstance(prices, Source):
        raise InputError(
            f"prices is a {type(prices).__name__}. Give a DataFrame of closes, with a row a date "
            "and a column a ticker."
        )
    if not isinstance(features, Mapping | None):
        raise InputError('Give features by name, such as features={"vix": series}.')
    reading = read_closes(prices)
    given: dict[str, Hashable] = {
        ticker_of(str(name)): name for name in getattr(prices, "columns", ())
    }
    closes = reading.closes
    if given.keys() >= set(closes.columns):
        closes = closes[[ticker for ticker in given if ticker in closes.columns]]
    labels = {ticker: given.get(ticker, ticker) for ticker in closes.columns}
    received = MarketPrices(
        Market(_MARKET, None),
        closes,
        "prices",
        reading.simulated,
        adjusted=adjusted or reading.adjusted,
    )
    clean = clean_prices(received)
    panel, _, thin_days = known_panel(clean, FEWEST_STOCKS)
    needed = max(FEWEST_DAYS, _FEWEST_PERIODS * horizon)
    if panel.usable.sum() < needed:
        raise InputError(
            f"Too few prices: {panel.usable.sum()} days have the returns of {FEWEST_STOCKS} stocks "
            f"or more, and {needed} are needed. Give at least a year of daily closes, for a few "
            "stocks."
        )

    dates = None if events is None else read_events(events)
    series = {str(name): read_feature(source) for name, source in (features or {}).items()}
    notes = [*reading.notes]
    for each in (*series.values(), *([] if dates is None else [dates])):
        notes += each.attrs.pop("notes")
    calendar = panel.dates if dates is None else with_days_to_come(panel.dates, horizon)
    panel, outside = with_outside(panel, calendar, dates, series)
    findings = [
        *(
            Finding(_MARKET, None, None, "file", str(note), "decided while reading")
            for note in notes
        ),
        *clean.findings,
        *thin_days,
        *outside,
        *_unpriced(panel),
    ]
    table = pd.DataFrame(findings, columns=Finding._fields).drop(columns="market")
    table["ticker"] = pd.Series(
        [labels.get(each.ticker, each.ticker) for each in findings], dtype=object
    )
    _warn(table)
    return _Inputs(received, clean, panel, pd.Index(labels.values()), dates, series, table)


def _unpriced(panel: Panel) -> list[Finding]:
    findings = []
    for column in np.flatnonzero(~panel.listed[-1]):
        rows = np.flatnonzero(panel.listed[:, column])
        last = panel.dates[rows[-1]] if len(rows) else None
        kind = "no_close" if panel.listed[-1 - LONGEST_GAP :, column].any() else "no_prices"
        seen = "no usable close after this day" if last else "no usable close"
        findings.append(Finding(_MARKET, panel.tickers[column], last, kind, seen, "no forecast"))
    return findings


def _warn(findings: pd.DataFrame) -> None:
    said = [
        f"{words}: {listed([str(ticker) for ticker in tickers])}."
        for words, kinds in _TOLD.items()
        if len(tickers := findings["ticker"][findings["kind"].isin(kinds)].unique())
    ]
    if said:
        warnings.warn(f"{' '.join(said)} The table of findings has the details.", stacklevel=4)

"""The headline model of tradable returns, from a DataFrame of closes and with no folder."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from drnflow.distributions import Floats, Integers
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.errors import InputError
from drnflow.features.model_inputs import Features, ModelInputs, Source
from drnflow.features.panel import Panel
from drnflow.features.quantity import describe_returns
from drnflow.risk.context import Context
from drnflow.risk.joint import JointForecast
from drnflow.risk.listings import Listings
from drnflow.risk.margins.ensemble import fit_ensemble, predict_ensemble
from drnflow.risk.margins.market import PREMIUM
from drnflow.risk.saved_model import SavedModel, read_model, write_model
from drnflow.risk.universe import Universe
from drnflow.state import State


class RiskModel(BaseEstimator):
    """Forecasts the joint distribution of stocks' returns from their daily closes.

    It is the `ensemble` of a cumulative run, and a scikit-learn estimator. It writes no file.

    Args:
        horizons: the numbers of trading days to fit for.
        premium: the yearly simple return that is expected of an index's stocks. It may be 0.
        adjusted: whether the closes are known to be adjusted, so that a fall of a half is real.

    After `fit`, `findings_` lists what reading and cleaning saw and changed, and `coefficients_`
    has a row for each fitted number and a column a horizon.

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
        prices: Source | pd.Series,
        y: object = None,
        *,
        events: Source | None = None,
        features: Features | None = None,
    ) -> Self:
        """Learn the coefficients, which all stocks share.

        Args:
            prices: closes, with a row a date and a column a ticker, or a file of them. One stock,
                index or fund may be a Series.
            y: not used.
            events: results dates: ticker, date and optionally timing.
            features: by name, a dated series, or a table with a column a ticker.
        """
        if isinstance(y, Source):
            raise InputError("y is not used. Give results dates by name: fit(prices, events=...).")
        horizons = np.ravel(self.horizons).tolist()
        if not horizons or not all(isinstance(days, int) and days > 0 for days in horizons):
            raise InputError(f"horizons is {self.horizons!r}; give days, such as (1, 5, 21).")
        features = {} if features is None else features
        inputs = ModelInputs.read(
            prices, events, features, adjusted=self.adjusted, horizon=max(horizons)
        )
        self._states = fit_ensemble(inputs.panel, sorted(set(horizons)), self.premium)
        self._inputs: ModelInputs | None = inputs
        self._events, self._features = events, features
        self._learnt = _covariates(inputs.panel)
        self.findings_ = inputs.findings
        self.feature_names_in_ = inputs.labels.to_numpy(object)
        self.n_features_in_ = len(inputs.labels)
        return self

    def predict(
        self,
        prices: Source | pd.Series | None = None,
        horizon: int | None = None,
        events: Source | None = None,
        features: Features | None = None,
    ) -> JointForecast:
        """The forecast from the last row of `prices`, without a new fit.

        Args:
            prices: a year or more of closes, of any tickers; by default, those given to `fit`.
            horizon: one of `horizons`; by default 21 if it is among them, and else the longest.
            events, features: by default, those given to `fit`.
        """
        check_is_fitted(self)
        if horizon is None:
            horizon = 21 if 21 in self._states else max(self._states)
        if horizon not in [*self._states]:
            raise InputError(
                f"The model is fitted for the horizons {[*self._states]}, not {horizon!r}. Give "
                f"one of them, or fit RiskModel(horizons=[{horizon!r}])."
            )
        inputs = self._inputs
        if inputs is None or any(each is not None for each in (prices, events, features)):
            inputs = ModelInputs.read(
                self._fitted_prices() if prices is None else prices,
                events=self._events if events is None else events,
                features=self._features if features is None else features,
                adjusted=self.adjusted,
                horizon=horizon,
            )
        given = set(_covariates(inputs.panel))
        # Results dates count without a fit to them, but a feature does not.
        if new := given - {"events", *self._learnt}:
            raise InputError(f"The model was fitted without {min(new)}. Give it to fit too.")
        if lacking := set(self._learnt) - given:
            raise InputError(f"The model was fitted with {min(lacking)}. Give predict the same.")
        return _joint(self._states[horizon], inputs, int(horizon))

    def _fitted_prices(self) -> pd.DataFrame:
        if self._inputs is None:
            raise InputError("A loaded model holds no prices. Give them: predict(prices).")
        return self._inputs.received.closes.set_axis(self._inputs.labels, axis=1)

    @property
    def coefficients_(self) -> pd.DataFrame:
        """Every number that the fit found, by name, with a column a horizon."""
        check_is_fitted(self)
        table = pd.json_normalize([dict(state.info) for state in self._states.values()])
        return table.set_axis(pd.Index(self._states, name="horizon")).T.sort_index()

    def save(self, path: Path | str) -> None:
        """Write the options and the fit, without the prices, as one safetensors file."""
        check_is_fitted(self)
        options = {"premium": float(self.premium), "adjusted": bool(self.adjusted)}
        write_model(SavedModel(fits=self._states, options=options, learnt=self._learnt), path)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """The model that `save` wrote, unless the file is damaged. Give `predict` the prices."""
        saved = read_model(path)
        model = cls(tuple(saved.fits), **saved.options)
        model._states, model._learnt = dict(saved.fits), list(saved.learnt)
        model._inputs, model._events, model._features = None, None, {}
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_states")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.two_d_array = False  # prices need their dates
        return tags


def _covariates(panel: Panel) -> list[str]:
    """What the panel holds besides prices, as a message names it."""
    features = [f"the feature {name}" for name in panel.features]
    return features if panel.results is None else ["events", *features]


def _joint(state: State, inputs: ModelInputs, horizon: int) -> JointForecast:
    """The forecast from the last day of the inputs, with their own labels for the tickers."""
    panel, origin = inputs.panel, len(inputs.panel.dates) - 1
    stocks = predict_ensemble({horizon: state}, panel, np.array([origin]))[horizon]
    context = Context(
        universe=Universe(Listings([inputs.received]), [inputs.clean]),
        origin=origin,
        horizon=horizon,
        quantiles=stocks.quantiles[0],
        forecast_at=partial(_quantiles_from, state, panel, horizon),
    )
    shares = stocks.results_share
    return JointForecast(
        quantiles=pd.DataFrame(stocks.quantiles[0], inputs.labels),
        returns=context.returns.set_axis(inputs.labels, axis=1),
        horizon=horizon,
        results_share=None if shares is None else pd.Series(shares[0], inputs.labels),
        quantity=describe_returns(
            smoothing=1, cumulative=True, simulated=inputs.received.simulated, horizon=horizon
        ),
        findings=inputs.findings,
        markets={inputs.received.market.name: list(inputs.labels)},
        context=context,
    )


def _quantiles_from(state: State, panel: Panel, horizon: int, rows: Integers) -> Floats:
    """(rows, tickers, 9), with NaN for a row that cannot be an origin."""
    quantiles = np.full((len(rows), len(panel.tickers), len(LEVELS)), np.nan)
    usable = panel.usable[rows]
    if usable.any():
        forecasts = predict_ensemble({horizon: state}, panel, rows[usable])
        quantiles[usable] = forecasts[horizon].quantiles
    return quantiles

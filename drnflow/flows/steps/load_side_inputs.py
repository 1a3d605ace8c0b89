"""Results dates, features and exchange rates: as given now, and as the folder keeps them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from drnflow.data.market_prices import MarketPrices
from drnflow.data.readers import read_events, read_feature, read_rates, read_symbols
from drnflow.errors import InputError
from drnflow.flows.steps.mode import Mode
from drnflow.flows.steps.resolve_settings import Request, file_options
from drnflow.progress import notify
from drnflow.risk.exchange_rates import inverse_pair
from drnflow.risk.listings import Listings
from drnflow.setting_types import checked_name
from drnflow.settings import Settings
from drnflow.store.folder import WHOLE, RunFolder
from drnflow.store.inputs import store_input, stored_input
from drnflow.store.manifest import Manifest
from drnflow.store.portfolios import store_symbols

_FOR_ALL = ""  # the stored column of a feature that all stocks share


class SideInputs(NamedTuple):
    """What a job is given beside its prices and portfolios."""

    events: pd.DataFrame | None
    features: dict[str, pd.Series | pd.DataFrame]
    rates: pd.DataFrame | None
    symbols: Mapping[str, str] = {}

    def listings(self, markets: Sequence[MarketPrices], settings: Settings) -> Listings:
        return Listings(markets, self.rates, settings.quoted_in, self.symbols)

    def store(self, folder: RunFolder) -> None:
        store_symbols(folder, self.symbols)
        if self.rates is not None:
            store_input(folder, "rates", WHOLE, self.rates)
        if self.events is None:
            folder.remove(f"events/{WHOLE}.parquet")
        else:
            store_input(folder, "events", WHOLE, self.events)
        for name, values in self.features.items():
            frame = values.to_frame(_FOR_ALL) if isinstance(values, pd.Series) else values
            store_input(folder, "features", name, frame)


def load_side_inputs(
    request: Request, settings: Settings, previous: Manifest | None, mode: Mode = Mode.NEW
) -> SideInputs:
    """An input that is not given again is read from the folder.

    One that is given replaces the stored one, or in a CONTINUED job extends it.
    """
    symbols = read_symbols(settings.symbols, **file_options(settings)) if settings.symbols else {}
    return SideInputs(
        events=_load_events(request, settings, previous, mode=mode, symbols=symbols),
        features=_load_features(request, settings, previous, mode=mode, symbols=symbols),
        rates=_load_rates(request, settings, previous, mode),
        symbols=symbols,
    )


def _load_events(
    request: Request,
    settings: Settings,
    previous: Manifest | None,
    mode: Mode,
    symbols: Mapping[str, str],
) -> pd.DataFrame | None:
    is_stored = previous and previous.events and "events" not in settings.drop
    stored = stored_input(RunFolder(settings.out), "events", WHOLE) if is_stored else None
    source = settings.events if request.events is None else request.events
    if source is None:
        return stored
    events = read_events(source, **file_options(settings))
    _tell("results dates", events)
    events["ticker"] = events["ticker"].replace(symbols)
    if previous and mode is Mode.CONTINUED and stored is not None:
        return _with_past_events(events, stored, pd.Timestamp(str(previous.last_date)))
    return events


def _load_features(
    request: Request,
    settings: Settings,
    previous: Manifest | None,
    mode: Mode,
    symbols: Mapping[str, str],
) -> dict[str, pd.Series | pd.DataFrame]:
    features: dict[str, pd.Series | pd.DataFrame] = {}
    for name in {*(previous.features if previous else ())} - {*settings.drop}:
        if (frame := stored_input(RunFolder(settings.out), "features", name)) is not None:
            features[name] = frame.get(_FOR_ALL, frame)
    for name, source in (settings.feature | dict(request.features)).items():
        stored: Any = features.get(name) if mode is Mode.CONTINUED else None
        try:
            values: Any = read_feature(source, **file_options(settings))
        except InputError as error:
            if stored is None:
                raise
            notify(f"feature {name}: {error} Its stored values serve meanwhile.")
            continue
        _tell(f"feature {checked_name(name)}", values)
        if isinstance(values, pd.DataFrame):
            values = values.rename(columns=symbols)
        # One series for all stocks cannot extend a table by stock, nor the other way round.
        features[name] = values.combine_first(stored) if type(stored) is type(values) else values
    return dict(sorted(features.items()))


def _load_rates(
    request: Request, settings: Settings, previous: Manifest | None, mode: Mode
) -> pd.DataFrame | None:
    stored = stored_input(RunFolder(settings.out), "rates", WHOLE) if previous else None
    source = settings.fx if request.fx is None else request.fx
    if source is None:
        return stored
    rates = read_rates(source, **file_options(settings))
    _tell("exchange rates", rates)
    if mode is Mode.CONTINUED and stored is not None:
        return _with_past_rates(rates, stored)
    return rates


def _tell(subject: str, read: pd.Series | pd.DataFrame) -> None:
    for note in read.attrs.pop("notes", ()):
        notify(f"{subject}: {note}")


def _with_past_events(
    given: pd.DataFrame, stored: pd.DataFrame, last_day: pd.Timestamp
) -> pd.DataFrame:
    """The given dates, and each stock's stored ones from before its first given one.

    A file may hold only the coming dates. Stored dates after `last_day` go, as they may have moved.
    """
    firsts = given.groupby("ticker")["date"].min().reindex(stored["ticker"]).to_numpy()
    is_restated = stored["date"] >= firsts
    is_past = (stored["date"] <= last_day) & ~is_restated
    return pd.concat([stored[is_past], given], ignore_index=True)


def _with_past_rates(given: pd.DataFrame, stored: pd.DataFrame) -> pd.DataFrame:
    """The given rates win, also over a stored pair that is quoted the other way round."""
    for pair in stored.columns:
        if inverse_pair(pair) in given and pair not in given:
            inverse = (1 / stored[pair]).to_frame(inverse_pair(pair))
            stored = stored.drop(columns=pair).combine_first(inverse)
    return given.combine_first(stored)

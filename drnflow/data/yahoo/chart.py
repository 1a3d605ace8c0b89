"""Reading one reply of Yahoo's chart service: closes, word that there are none, or a failure."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pydantic import (
    AliasPath,
    BaseModel,
    Field,
    OnErrorOmit,
    PositiveFloat,
    ValidationError,
    model_validator,
)

from drnflow.data.markets import SETTLING_TIME
from drnflow.data.yahoo.dividends import dividend_errors

# The only errors that are about the ticker. Any other is the service's own.
_NO_SUCH_PRICES = ("No data found", "Data doesn't exist")
_CLOSING_TRADE_LEEWAY = pd.Timedelta(minutes=1)  # it may be stamped 15:59:59
# Yahoo writes pence as GBp and pounds as GBP. Codes that differ only in case would be confused.
_MINOR_UNITS = {"GBp": "GBX", "ZAc": "ZAC"}


def _no_closes() -> "pd.Series[float]":
    return pd.Series(index=pd.DatetimeIndex([], dtype="datetime64[ns]"), dtype=float)


@dataclass(frozen=True)
class Reply:
    """One ticker's finished, adjusted closes, all on one scale."""

    closes: "pd.Series[float]" = field(default_factory=_no_closes)
    splits: dict[pd.Timestamp, float] = field(default_factory=dict)  # new shares for each old one
    remark: str = ""  # how the closes fall short of a whole history
    mended: dict[pd.Timestamp, float] = field(default_factory=dict)  # see `dividend_errors`
    currency: str = ""  # of the newest close, or "" if none is stated


@dataclass(frozen=True)
class Failure:
    """Yahoo gave no answer, which says nothing about the ticker."""

    reason: str
    rate_limited: bool = False


@dataclass(frozen=True)
class Cutoff:
    """How far a download goes: to `day`, whose session ended at `closing_time`, seen at `now`."""

    day: pd.Timestamp
    closing_time: pd.Timestamp
    now: pd.Timestamp


def _at(*path: str | int) -> Any:
    """A field that is read from this place in the reply's JSON."""
    return Field(validation_alias=AliasPath("chart", "result", 0, *path))


class _Dividend(BaseModel):
    date: int
    amount: float | None = None


class _Split(BaseModel):
    date: int
    numerator: PositiveFloat
    denominator: PositiveFloat


class _Chart(BaseModel):
    """The fields that are used. Times are Unix seconds, and a chart without bars has no lists."""

    zone: Annotated[ZoneInfo, _at("meta", "exchangeTimezoneName")]
    currency: Annotated[str | None, _at("meta", "currency")] = None
    session_end: Annotated[int | None, _at("meta", "currentTradingPeriod", "regular", "end")] = None
    last_price: Annotated[float | None, _at("meta", "regularMarketPrice")] = None
    last_time: Annotated[int | None, _at("meta", "regularMarketTime")] = None
    times: Annotated[list[int], _at("timestamp")] = []
    traded: Annotated[list[float | None], _at("indicators", "quote", 0, "close")] = []
    adjusted: Annotated[list[float | None], _at("indicators", "adjclose", 0, "adjclose")] = []
    splits: Annotated[dict[str, OnErrorOmit[_Split]] | None, _at("events", "splits")] = {}
    dividends: Annotated[dict[str, OnErrorOmit[_Dividend]] | None, _at("events", "dividends")] = {}

    @model_validator(mode="after")
    def _has_a_price_for_each_time(self) -> Self:
        self.adjusted = self.adjusted or self.traded  # left out where nothing is ever adjusted
        if not len(self.times) == len(self.traded) == len(self.adjusted):
            raise ValueError("its lists differ in length")
        return self

    def local(self, time: int) -> pd.Timestamp:
        return pd.Timestamp(time, unit="s", tz="UTC").tz_convert(self.zone)

    def days(self, times: list[int]) -> pd.DatetimeIndex:
        """Local dates. UTC would move Sydney's, whose bars are stamped at the open, back a day."""
        local = pd.to_datetime(times, unit="s", utc=True).tz_convert(self.zone).tz_localize(None)
        # Where a bar is stamped at midnight, a mistaken clock change can make that 22:00 or 23:00.
        early = (local.hour >= 22) & (local.minute == 0)
        return (local.normalize() + pd.to_timedelta(early.astype(int), "D")).as_unit("ns")


class _Refusal(BaseModel):
    description: Annotated[str, Field(validation_alias=AliasPath("chart", "error", "description"))]


def read_chart(status: int, body: bytes, start: pd.Timestamp, cutoff: Cutoff) -> Reply | Failure:
    """The finished closes in a reply. Only a chart, or word that there is none, is an answer."""
    if status == 200:
        with suppress(ValidationError):
            return _finished_closes(_Chart.model_validate_json(body), start, cutoff)
    try:
        reason = _Refusal.model_validate_json(body).description
    except ValidationError:
        return Failure("the reply was not a price history" if status == 200 else f"HTTP {status}")
    if status < 500 and reason.startswith(_NO_SUCH_PRICES):
        return Reply(remark=f"Yahoo said: {reason}")
    return Failure(f"HTTP {status}: {reason}")


def _finished_closes(chart: _Chart, start: pd.Timestamp, cutoff: Cutoff) -> Reply:
    last_day = _last_finished_day(chart, cutoff)
    bars = _bars(chart).loc[start:last_day]
    if bars.empty:
        return Reply(remark="Yahoo's reply held no closes")

    dividends = list((chart.dividends or {}).values())
    ex_days = chart.days([dividend.date for dividend in dividends])
    lacks_last_day = last_day == cutoff.day and bars.index[-1] < last_day
    if lacks_last_day and (price := _closing_trade(chart, cutoff)):
        # Yahoo scales the last bar down for a dividend still to come, and the new close must match.
        # One that has gone ex since that bar is in the traded price already.
        adjusted, traded = bars.iloc[-1]
        gone_ex = ((ex_days > bars.index[-1]) & (ex_days <= last_day)).any()
        scale = adjusted / traded if traded > 0 and not gone_ex else 1
        bars.loc[last_day] = price * scale, price

    amounts = pd.Series([dividend.amount or 0 for dividend in dividends], ex_days)
    mended = dividend_errors(bars, amounts)
    closes = bars["adjusted"].to_numpy(copy=True)
    for day, factor in mended.items():
        closes[bars.index < day] *= factor

    stated = chart.currency or ""
    return Reply(
        closes=pd.Series(closes, bars.index),
        splits={day: ratio for day, ratio in _splits(chart).items() if start <= day <= last_day},
        mended=mended,
        currency=_MINOR_UNITS.get(stated, stated),
    )


def _last_finished_day(chart: _Chart, cutoff: Cutoff) -> pd.Timestamp:
    """The ticker's own session counts too: it may trade on another exchange than its market."""
    if chart.session_end:
        session_end = chart.local(chart.session_end)
        if cutoff.now < session_end + SETTLING_TIME:
            return min(cutoff.day, session_end.tz_localize(None).normalize() - pd.Timedelta(days=1))
    return cutoff.day


def _bars(chart: _Chart) -> pd.DataFrame:
    """The adjusted and the traded close, on each day that has one."""
    prices = {"adjusted": chart.adjusted, "traded": chart.traded}
    bars = pd.DataFrame(prices, chart.days(chart.times), dtype=float).sort_index(kind="stable")
    bars = bars[np.isfinite(bars["adjusted"]) & (bars["adjusted"] != 0)]
    return bars[~bars.index.duplicated(keep="last")]  # the newest day can come twice


def _splits(chart: _Chart) -> dict[pd.Timestamp, float]:
    splits = list((chart.splits or {}).values())
    days = chart.days([split.date for split in splits])
    return {
        day: split.numerator / split.denominator for day, split in zip(days, splits, strict=True)
    }


def _closing_trade(chart: _Chart, cutoff: Cutoff) -> float | None:
    """The reply's last price, if it is the day's close. Overnight, that day's bar can be blank."""
    if chart.last_time is None or chart.last_price is None or not 0 < chart.last_price < np.inf:
        return None
    time = chart.local(chart.last_time)
    at_close = time >= cutoff.closing_time - _CLOSING_TRADE_LEEWAY
    return chart.last_price if at_close and time.date() == cutoff.day.date() else None

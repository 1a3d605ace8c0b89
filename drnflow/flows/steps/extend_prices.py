"""Closes as delivered + those that the folder holds -> one history that has lost none."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from drnflow.data.cleaning.renames import same_past
from drnflow.data.market_prices import Finding, MarketPrices
from drnflow.data.splicing import find_seams, shared_days, spliced
from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags
from drnflow.errors import option
from drnflow.features.period import DAY, ends_alone, latest_date_anywhere
from drnflow.features.returns import latest_rows, log_returns
from drnflow.flows.steps.mode import ConflictError
from drnflow.progress import notify
from drnflow.store.inputs import ROUNDING

# The signs that a delivery is of some other market.
_MOST_REVISED = 0.2  # of the returns that it shares with the stored closes
_CORRECTED_DAYS = 3  # whose returns may all change, however few days are shared
_LARGEST_MOVE = 0.25  # of the typical stock, overnight, in log price
_LARGEST_DRIFT = 0.02  # on top of that, times the root of the days that have passed

_LAST_CLOSES = 2  # that a new ticker repeats, if it is an old one renamed


def extended(
    received: MarketPrices, stored: MarketPrices | None, now: pd.Timestamp
) -> MarketPrices:
    """`received`, with every `stored` close that it lacks. Another market's prices are refused."""
    received = _without_unfinished(received, now)
    if stored is None:
        return received
    stored, misdated = _without_misdated(stored, received, now)
    received = replace(
        received,
        renamed=stored.renamed,
        currencies=_lasting_currencies(stored, received),
        findings=received.findings + misdated,
    )
    old, new = _side_by_side(stored.closes, received.closes)
    _refuse_other_data(old, new, received)
    if not (old.notna().to_numpy() & new.isna().to_numpy()).any():
        return received
    return _joined(old, new, stored, received)


def _joined(
    old: pd.DataFrame, new: pd.DataFrame, stored: MarketPrices, received: MarketPrices
) -> MarketPrices:
    """One history from the stored closes, `old`, and the delivered ones, `new`, side by side."""
    days, tickers = pd.DatetimeIndex(new.index), new.columns
    before, delivered = old.to_numpy(), np.array(new, order="F")
    lacking = np.isnan(delivered) & ~np.isnan(before)
    lacks_closes = lacking.any(axis=0)

    renamed, findings = dict(stored.renamed), []
    for former, latter in _renamings(before, delivered):
        renamed[tickers[former]] = tickers[latter]
        last = np.flatnonzero(~np.isnan(before[:, former]))[-1]
        delivered[:last, latter] = np.nan
        seen = f"its past is that of {tickers[former]}, which the prices no longer have"
        done = f"counted as {tickers[former]} up to this day, and not twice"
        findings.append(
            Finding(
                received.market.name, "renamed", seen, done, ticker=tickers[latter], date=days[last]
            )
        )

    closes, was_unlinked = delivered.copy(order="F"), days.isin(stored.unlinked_days)
    for column in np.flatnonzero(lacks_closes).tolist():
        seam_days = [seam.day for seam in stored.seams if seam.ticker == tickers[column]]
        breaks = was_unlinked | days.isin(seam_days) if seam_days else was_unlinked
        closes[:, column] = _joined_column(before[:, column], delivered[:, column], breaks)
    whole = pd.DataFrame(closes, days, tickers, copy=False)
    seen = f"{received.source} lacks {lacking.sum():,} of the stored closes"
    findings.append(
        Finding(received.market.name, "kept_closes", seen=seen, done="kept, on its scale")
    )

    is_spliced = lacks_closes & ~np.isnan(delivered).all(axis=0)
    is_unlinked = is_spliced & ~shared_days(before, delivered).any(axis=0)
    first_days = days[np.isnan(delivered[:, is_unlinked]).argmin(axis=0)]
    if is_unlinked.any():
        seen = f"{received.source} repeats no stored close of {is_unlinked.sum():,} stocks"
        done = "joined as they are, so a dividend between the two deliveries is missed"
        findings.append(
            Finding(received.market.name, "no_shared_day", seen, done, date=first_days.min())
        )

    restored = set(tickers[lacks_closes])
    still_true = [
        finding
        for finding in received.findings
        if not (finding.kind == "no_prices" and finding.ticker in restored)
    ]
    return replace(
        received,
        # In the stored order, so that sums over stocks come out as they did.
        closes=whole[stored.closes.columns.union(tickers, sort=False)],
        adjusted=received.adjusted and (stored.adjusted or not is_spliced.any()),
        simulated=received.simulated or stored.simulated,
        renamed=renamed,
        seams=find_seams(whole, before, delivered, stored.seams),
        unlinked_days=tuple(sorted({*stored.unlinked_days, *first_days})),
        findings=still_true + findings,
    )


def _without_misdated(
    stored: MarketPrices, received: MarketPrices, now: pd.Timestamp
) -> tuple[MarketPrices, list[Finding]]:
    """`stored`, less its last rows where the delivery shows that their dates were wrong."""
    # A folder of format 1 may hold rows that were dated in the future.
    closes, findings = stored.closes.loc[: latest_date_anywhere(now)], []
    while len(closes) > 1 and _last_row_is_misdated(closes, received):
        seen = f"a stored row that {received.source} shows to have had a wrong date"
        findings.append(
            Finding(
                received.market.name,
                "misdated_row",
                seen=seen,
                done="removed",
                date=closes.index[-1],
            )
        )
        closes = closes.iloc[:-1]
    return replace(stored, closes=closes), findings


def refuse_omissions(received: MarketPrices, stored: pd.DataFrame, folder: Path) -> None:
    """Refuse a whole history that lacks stored closes: it may be a correction or an accident."""
    closes, name = received.closes, received.market.name
    if closes.index[0] > stored.index[0]:
        return  # a rolling file, or the newest days
    lacking = (stored.notna() & closes.reindex_like(stored).isna()).to_numpy()
    if lacking.any():
        _refuse_other_data(*_side_by_side(stored, closes), received)
        row, column = np.argwhere(lacking)[0]
        raise ConflictError(
            f"{received.source} lacks {lacking.sum():,} closes of {name} that {folder} holds, "
            f"first {stored.columns[column]} on {stored.index[row]:%Y-%m-%d}. To keep them, run "
            "`drnflow ingest` with these prices, and then backtest with "
            f"{option('prices', folder / 'prices' / f'{name}.parquet', name)}."
        )


def _lasting_currencies(stored: MarketPrices, received: MarketPrices) -> dict[str, str]:
    """The delivery's currencies, and each stored one that is sure still to hold.

    It holds where the delivery has no close of the ticker, or repeats its last stored one.
    """
    lasting = {}
    for ticker, currency in stored.currencies.items():
        if ticker in received.currencies or ticker not in stored.closes:
            continue
        last = stored.closes[ticker].dropna().iloc[-1:]
        delivered = received.closes.reindex(columns=[ticker])[ticker].dropna()
        if delivered.empty or np.allclose(delivered.reindex(last.index), last, rtol=ROUNDING):
            lasting[ticker] = currency
    return lasting | dict(received.currencies)


def _side_by_side(stored: pd.DataFrame, closes: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both on the same days and tickers, which are those of `closes` and then the others."""
    days = stored.index.union(closes.index)
    tickers = closes.columns.union(stored.columns, sort=False)
    return stored.reindex(days, columns=tickers), closes.reindex(days, columns=tickers)


def _without_unfinished(received: MarketPrices, now: pd.Timestamp) -> MarketPrices:
    """`received`, less the days still to finish. Stored, they would later pass for closes."""
    market, closes, today = received.market, received.closes, latest_date_anywhere(now)
    last = market.last_finished_day(now) if market.calendar else today
    unfinished = closes.index[closes.index > last]
    if unfinished.empty:
        return received
    if len(unfinished) == len(closes):  # a later step refuses prices without any usable day
        return received
    if unfinished[-1] > today:
        notify(
            f"{received.source} has prices dated {unfinished[-1]:%Y-%m-%d}, which is in the "
            "future. They are left out: correct the date."
        )
    seen = "prices for a day that has not finished"
    findings = [
        Finding(received.market.name, "unfinished_day", seen=seen, done="left out", date=day)
        for day in unfinished
    ]
    return replace(received, closes=closes.loc[:last], findings=received.findings + findings)


def _last_row_is_misdated(stored: pd.DataFrame, received: MarketPrices) -> bool:
    """Whether the delivery has that row's closes on an earlier day, or goes on far behind it."""
    day, closes = stored.index[-1], received.closes
    if day in closes.index or closes.index[0] > day:
        return False
    last_row = stored.iloc[-1].dropna()
    earlier = closes.loc[: day - DAY]

    def is_repeated_in(rows: pd.DataFrame) -> bool:
        same = np.isclose(rows.reindex(columns=last_row.index), last_row, rtol=1e-6, atol=0)
        return bool((same.sum(axis=1) > len(last_row) / 2).any())

    new_days = earlier.index.difference(stored.index)
    fills_a_holiday = is_repeated_in(stored.iloc[-2:-1])  # such a row repeats another by nature
    if len(new_days) and is_repeated_in(earlier.loc[new_days]) and not fills_a_holiday:
        return True
    if not ends_alone(received.market, pd.DatetimeIndex(stored.index.union(earlier.index))):
        return False
    goes_on_behind_it = len(new_days) > 0 and earlier.index[0] <= stored.index[-2]
    return is_repeated_in(earlier) or goes_on_behind_it


def _joined_column(old: Floats, new: Floats, breaks: Flags) -> Floats:
    """(days,): one stock's history, from its stored closes and its delivered ones."""
    shared = np.flatnonzero(shared_days(old, new))
    # No dividend rescales the newest close. Where it is all that is shared, a change corrects it.
    newest = np.flatnonzero(~np.isnan(old) | ~np.isnan(new))[-1]
    if shared.tolist() == [newest]:
        return np.where(np.isnan(new), old, new)
    return spliced(old, new, breaks)


def _returns(closes: Floats) -> Floats:
    return log_returns(np.where((closes > 0) & np.isfinite(closes), closes, np.nan))


def _renamings(old: Floats, new: Floats) -> list[tuple[int, int]]:
    """Pairs of columns: one that has vanished, and one that brings the same past anew."""
    had, has = ~np.isnan(old), ~np.isnan(new)
    vanished = np.flatnonzero(had.any(axis=0) & ~has.any(axis=0))
    is_stored_day = had.any(axis=1, keepdims=True)
    arrived = np.flatnonzero((has & ~had & is_stored_day).any(axis=0))
    if not len(arrived):
        return []
    pairs = []
    for former in vanished.tolist():
        # A short file cannot show many returns, but it repeats the very closes.
        rows = np.flatnonzero(had[:, former])[-_LAST_CLOSES:]
        last_closes, offered = old[rows, former, None], new[np.ix_(rows, arrived)]
        repeats_them = np.isclose(offered, last_closes, rtol=1e-6, atol=0).all(axis=0)
        were_moving = np.ptp(last_closes) > 0
        is_same = (repeats_them & were_moving) | same_past(old[:, former], new[:, arrived])
        pairs += [(former, latter) for latter in arrived[is_same].tolist()]
    return pairs


def _refuse_other_data(
    stored: pd.DataFrame, delivered: pd.DataFrame, received: MarketPrices
) -> None:
    """Vendors revise a few returns, and members come and go. Anything more is other data."""
    days = pd.DatetimeIndex(stored.index)
    if sign := _sign_of_other_data(stored.to_numpy(), delivered.to_numpy(), days):
        raise ConflictError(
            f"{received.source} does not continue the stored prices of {received.market.name}: "
            f"{sign}. Give the right prices. If these are right, give more of the stored days "
            "with them: a week or more."
        )


def _sign_of_other_data(old: Floats, new: Floats, days: pd.DatetimeIndex) -> str | None:
    """Why the `new` closes cannot continue the `old`, as a clause. Both are (days, tickers)."""
    had, has = old > 0, new > 0
    if not (had.any() and has.any()):
        return None
    in_both = had.any(axis=0) & has.any(axis=0)
    stored_lately = had[had.any(axis=1)][-20:].any(axis=0)
    if in_both.sum() < min(stored_lately.sum(), has.any(axis=0).sum()) / 2:
        return f"they have only {in_both.sum()} tickers in common"

    shared = had & has
    compared = (shared[1:] & shared[:-1]).sum()
    changed = (shared & (old != new)).any(axis=0)
    revised = (np.abs(_returns(new[:, changed]) - _returns(old[:, changed])) > ROUNDING).sum()
    if revised > _MOST_REVISED * compared + _CORRECTED_DAYS * in_both.sum():
        return f"{revised / compared:.0%} of the returns that they share differ"
    if revised < compared / 2:
        return None

    # Too few returns vouch for the delivery, so its prices must at least be near the stored ones.
    distances, days_apart = _nearest_closes(old[:, in_both], new[:, in_both], days)
    if np.median(distances - _LARGEST_DRIFT * np.sqrt(days_apart)) > _LARGEST_MOVE:
        return f"its prices typically differ by a factor of {np.exp(np.median(distances)):.3g}"
    return None


def _nearest_closes(old: Floats, new: Floats, days: pd.DatetimeIndex) -> tuple[Floats, Floats]:
    """For each stock, how far apart two neighbouring closes are, in log price and in days.

    One is the last stored close before the delivery begins, or else the first stored one. The
    other is the delivered close that is next to it.
    """
    had, has = old > 0, new > 0
    columns = np.arange(old.shape[1])
    first_new = has.argmax(axis=0)
    old_rows = np.maximum(latest_rows(had)[first_new, columns], had.argmax(axis=0))
    new_rows = np.maximum(latest_rows(has)[old_rows, columns], first_new)
    distances = np.abs(np.log(new[new_rows, columns] / old[old_rows, columns]))
    return distances, np.abs((days[new_rows] - days[old_rows]).days.to_numpy())

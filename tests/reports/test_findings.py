import math
from datetime import date
from types import SimpleNamespace

import pandas as pd

from drnflow.data.market_prices import Finding
from drnflow.reports.findings import finding_tables, is_old_news, largest_changes, warnings
from drnflow.store.inputs import quality_table

DAYS = pd.bdate_range("2020-01-01", periods=40)
MANIFEST = SimpleNamespace(
    markets=["dow30", "mine"], targets=["mine", "dow30"], daily=True, last_date=date(2020, 2, 25)
)
CHANGES = [
    ("B", DAYS[1], "spike", "up", "left out", math.log(1.5)),
    ("Z", DAYS[2], "split", "down", "rescaled", math.log(0.1)),
    ("B", DAYS[3], "spike", "far up", "left out", math.log(3)),
]


def quality(*rows, market="mine"):
    findings = [
        Finding(market, kind, seen, done, ticker, date, *sizes)
        for ticker, date, kind, seen, done, *sizes in rows
    ]
    return quality_table(findings).to_pandas()


def test_every_finding_has_a_row_with_its_date_and_size():
    more = [("B", DAYS[at], "spike", "down", "left out", math.log(at / 10)) for at in (5, 4)]
    stale = [("A", day, "stale", f"to {day:%d}", "left out") for day in DAYS[:30]]
    holidays = [(None, day, "holiday", "9 prices", "left out") for day in DAYS[:5]]
    changed, others = finding_tables(MANIFEST, quality(*stale, *holidays, *CHANGES, *more))
    assert [list(row.values()) for row in changed.rows] == [
        ["Z", "2020-01-03", "-90%", "split", "down; rescaled"],
        ["B", "2020-01-02", "+50%", "spike", "up; left out"],
        ["B", "2020-01-06", "+200%", "spike", "far up; left out"],
        ["B", "2020-01-07", "-60%", "spike", "down; left out"],
        ["B", "2020-01-08", "-50%", "spike", "down; left out"],
    ]
    expected = [("A", day) for day in DAYS[:30]] + [("all", day) for day in DAYS[:5]]
    assert [(row["ticker"], pd.Timestamp(row["date"])) for row in others.rows] == expected


def test_a_ticker_of_no_market_is_listed_once_and_under_none():
    unknown = ("NOSUCH", None, "unknown_ticker", "has results dates, but no prices", "not used")
    found = pd.concat(
        [quality(unknown, market=name) for name in MANIFEST.markets], ignore_index=True
    )
    (table,) = finding_tables(MANIFEST, found)
    assert table.caption == "Tickers without prices"
    assert [row["ticker"] for row in table.rows] == ["NOSUCH"]


def test_the_largest_changes_are_named_whatever_their_sign():
    assert largest_changes(quality(*CHANGES), 2) == (
        "Cleaning removed or rescaled 3 price moves. The largest: Z -90% on 2020-01-03 (split), "
        "B +200% on 2020-01-06 (spike)."
    )
    assert largest_changes(quality(("A", DAYS[0], "real_move", "down", "kept"))) == ""


def test_warnings_count_those_that_they_leave_out():
    away = [(None, day, "market_away", "no prices", "went on") for day in DAYS[:5]]
    notes = warnings(quality(*away, (None, None, "set_aside", "set aside row 3", "left out")))
    assert notes[2:] == [
        "mine, 2020-01-07: no prices (went on).",
        "mine: the quality table has 2 more of the kind market_away.",
        "mine: set aside row 3.",
    ]


def test_an_old_change_stops_needing_attention_but_a_revision_of_an_old_price_does_not():
    fresh = ("B", DAYS[-4], "spike", "up", "left out", 0.5)
    revision = ("B", DAYS[0], "revision", "changed", "kept")
    found = quality(CHANGES[0], fresh, revision)
    assert found[is_old_news(found, MANIFEST)]["date"].tolist() == [DAYS[1]]

import math

import pandas as pd

from drnflow.data.market_prices import Finding
from drnflow.reports.findings import finding_listings, largest_changes, warnings
from drnflow.store.inputs import quality_table

DAYS = pd.bdate_range("2020-01-01", periods=40)


def quality(*rows):
    return quality_table([Finding("mine", *row) for row in rows]).to_pandas()


CHANGES = [
    ("B", DAYS[1], "spike", "up", "left out", math.log(1.5)),
    ("Z", DAYS[2], "split", "down", "rescaled", math.log(0.1)),
    ("B", DAYS[3], "spike", "far up", "left out", math.log(3)),
]


def test_every_ticker_is_listed_with_changes_first_and_runs_folded():
    stale = [("A", day, "stale", f"to {day:%d}", "left out") for day in DAYS[:30]]
    others = [(f"T{number:02}", DAYS[0], "stale", "flat", "left out") for number in range(50)]
    holidays = [(None, day, "holiday", "9 prices", "left out") for day in DAYS[:5]]
    changed, rest, general = finding_listings(quality(*stale, *others, *holidays, *CHANGES))
    assert [list(row.values()) for row in changed.rows] == [
        ["Z", "-90%", "split", "2020-01-03", "down; rescaled"],
        [
            *("B", "+200%", "spike, 2 times", "2020-01-02, 2020-01-06"),
            "Largest, on 2020-01-06: far up; left out",
        ],
    ]
    assert [row["ticker"] for row in rest.rows] == ["A", *(row[0] for row in others)]
    assert rest.rows[0]["when"] == "2020-01-01 to 2020-02-11"
    assert [row["finding"] for row in general.rows] == ["holiday, 5 times"]


def test_of_moves_that_were_kept_the_largest_is_spelled_out_and_not_the_newest():
    moves = [("A", DAYS[at], "real_move", f"move {at}", "kept") for at in range(3)]
    (listing,) = finding_listings(quality(*moves).assign(size=[0.3, -0.9, 0.5]))
    assert listing.rows[0]["what was seen, and done"] == "Largest, on 2020-01-02: move 1; kept"


def test_the_largest_changes_are_named_whatever_their_sign():
    assert largest_changes(quality(*CHANGES), 2).startswith(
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

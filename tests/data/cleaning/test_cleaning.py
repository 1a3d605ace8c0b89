import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drnflow.data.cleaning.steps import clean_prices
from drnflow.data.market_prices import MarketPrices, MemberList
from drnflow.data.markets import Market

LONDON = Market("london", "XLON")
DAYS = LONDON.trading_days(pd.Timestamp("2021-01-04"), pd.Timestamp("2021-04-30"))
DAY = 40


@pytest.fixture
def closes():
    return calm_closes()


def calm_closes():
    steps = np.random.default_rng(0).normal(0, 0.01, (len(DAYS), 9))
    return pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), DAYS, list("ABCDEFGHI"))


def clean(closes, last=DAYS[-1], **more):
    return clean_prices(MarketPrices(LONDON, closes, "test", **more), DAYS[0], last)


def kinds(cleaned):
    return [(each.ticker, each.date, each.kind) for each in cleaned.findings if each.ticker]


def test_good_prices_pass_unchanged(closes):
    cleaned = clean(closes)
    np.testing.assert_array_equal(cleaned.prices, closes)
    assert cleaned.findings == []


def test_a_filled_holiday_is_left_out_and_listed(closes):
    good_friday = pd.Timestamp("2021-04-02")
    cleaned = clean(closes.reindex(DAYS.union([good_friday])).ffill())
    np.testing.assert_array_equal(cleaned.prices, closes)
    assert [(each.date, each.kind) for each in cleaned.findings] == [(good_friday, "holiday")]


def test_a_trading_day_that_the_vendor_filled_is_missing(closes):
    closes.iloc[DAY] = closes.iloc[DAY - 1]
    cleaned = clean(closes)
    assert np.isnan(cleaned.prices[DAY]).all()
    assert {each.kind for each in cleaned.findings} == {"filled_day", "short_day"}


def test_prices_of_zero_or_less_are_missing(closes):
    closes.iloc[DAY : DAY + 2, 0] = [0, -3]
    cleaned = clean(closes)
    assert np.flatnonzero(np.isnan(cleaned.prices[:, 0])).tolist() == [DAY, DAY + 1]
    assert kinds(cleaned) == [("A", DAYS[DAY], "not_positive")]


def test_a_stale_run_is_missing_from_its_fourth_repeat(closes):
    closes.iloc[DAY : DAY + 7, 0] = closes.iloc[DAY, 0]
    cleaned = clean(closes)
    assert np.flatnonzero(np.isnan(cleaned.prices[:, 0])).tolist() == [DAY + 4, DAY + 5, DAY + 6]
    assert kinds(cleaned) == [("A", DAYS[DAY + 4], "stale")]


@pytest.mark.parametrize("factor", [0.5, 0.7, 1.4, 10])
@pytest.mark.parametrize("length", [1, 3])
def test_a_spike_is_dropped(closes, factor, length):
    expected = closes.copy()
    expected.iloc[DAY : DAY + length, 0] = np.nan
    closes.iloc[DAY : DAY + length, 0] *= factor
    cleaned = clean(closes)
    np.testing.assert_array_equal(cleaned.prices, expected)
    assert kinds(cleaned) == [("A", DAYS[DAY], "spike")]
    assert cleaned.findings[-1].move == pytest.approx(np.log(factor), abs=0.04)


@pytest.mark.parametrize(
    ("factor", "kind"),
    [
        (0.01, "unit_change"),
        (100, "unit_change"),
        (1 / 2, "split"),
        (1 / 7, "split"),
        (10, "split"),
    ],
)
def test_a_change_of_unit_or_a_split_is_undone_from_its_day_on(closes, factor, kind):
    expected = closes.copy()
    closes.iloc[DAY:, 0] *= factor
    cleaned = clean(closes)
    np.testing.assert_allclose(cleaned.prices, expected)
    assert kinds(cleaned) == [("A", DAYS[DAY], kind)]
    assert cleaned.findings[-1].move == pytest.approx(np.log(factor))


def test_a_whole_market_may_change_its_unit(closes):
    expected = closes.copy()
    closes.iloc[DAY:] /= 100
    np.testing.assert_allclose(clean(closes).prices, expected)


@pytest.mark.parametrize(
    "path",
    [[0.6], [2 / 3], [0.28], [1.45], [2], [2.3], [0.5, 0.9, 1.15, 0.93], [1.44, 0.92, 1, 0.71]],
)
def test_a_real_move_is_kept_but_hidden_until_its_verdict(closes, path):
    for offset, factor in enumerate(path):
        closes.iloc[DAY + offset :, 0] *= factor
    cleaned = clean(closes)
    np.testing.assert_array_equal(cleaned.prices, closes)
    assert np.flatnonzero(cleaned.suspect[:, 0]).tolist() == [DAY, DAY + 1, DAY + 2]
    assert kinds(cleaned) == [("A", DAYS[DAY], "real_move")]
    assert cleaned.findings[-1].move is None

    early = clean(closes, last=DAYS[DAY + 1])
    assert kinds(early) == [("A", DAYS[DAY], "pending")]
    assert np.flatnonzero(early.provisional).tolist() == [DAY, DAY + 1]


def test_a_crash_of_the_whole_market_is_not_suspect(closes):
    closes.iloc[DAY:] *= 0.77
    assert clean(closes).findings == []


def test_the_vendors_split_events_tell_a_split_from_a_halving(closes):
    expected = closes.copy()
    closes.iloc[DAY:, :2] /= 2
    splits = pd.DataFrame({"ticker": ["A"], "date": [DAYS[DAY]], "ratio": [2.0]})
    cleaned = clean(closes, splits=splits)
    np.testing.assert_allclose(cleaned.prices[:, 0], expected["A"])
    np.testing.assert_allclose(cleaned.prices[:, 1], closes["B"])


@pytest.mark.parametrize("late", [-2, 1, 3])
def test_a_split_that_the_vendor_dates_a_few_days_off_is_undone_once_known(closes, late):
    expected = closes.copy()
    closes.iloc[DAY:, 0] /= 1.5
    splits = pd.DataFrame({"ticker": ["A"], "date": [DAYS[DAY + late]], "ratio": [1.5]})
    cleaned = clean(closes, splits=splits)
    np.testing.assert_allclose(cleaned.prices, expected)
    assert np.flatnonzero(cleaned.suspect[:, 0]).tolist() == list(range(DAY, DAY + late))


def test_a_reported_split_explains_one_jump_and_no_crash_beside_it(closes):
    closes.iloc[DAY + 2 :, 0] /= 2
    closes.iloc[DAY:, 1] *= 0.64
    expected = closes.copy()
    closes.iloc[DAY:, 0] /= 2
    splits = pd.DataFrame({"ticker": ["A", "B"], "date": DAYS[DAY], "ratio": 2.0})
    np.testing.assert_allclose(clean(closes, splits=splits).prices, expected)


@pytest.mark.parametrize(("ratio", "kind"), [(2, "real_move"), (3, "real_move"), (5, "split")])
def test_adjusted_closes_hide_only_large_splits(closes, ratio, kind):
    closes.iloc[DAY:, 0] /= ratio
    assert kinds(clean(closes, adjusted=True)) == [("A", DAYS[DAY], kind)]


@pytest.mark.parametrize(("volatility", "kind"), [(0.1, "real_move"), (1.5, "split")])
def test_a_bid_pins_the_price_and_a_reverse_split_does_not(closes, volatility, kind):
    after = closes.iloc[DAY:, 0]
    closes.iloc[DAY:, 0] = 3 * after.iloc[0] * (after / after.iloc[0]) ** volatility
    assert kinds(clean(closes)) == [("A", DAYS[DAY], kind)]


def test_a_doubling_that_ends_a_stretch_at_half_price_is_undone(closes):
    expected = closes.copy()
    closes.iloc[DAY : DAY + 20, 0] /= 2
    np.testing.assert_allclose(clean(closes).prices, expected)


@pytest.mark.parametrize(("days", "kind"), [(4, "split"), (30, "real_move")])
def test_a_leap_that_soon_undoes_a_rescaling_is_false_whatever_follows(closes, days, kind):
    closes.iloc[DAY : DAY + days, 0] /= 2
    for offset in (1, 2, 3):
        closes.iloc[DAY + days + offset :, 0] *= 0.89
    assert kinds(clean(closes)) == [("A", DAYS[DAY], "split"), ("A", DAYS[DAY + days], kind)]


@pytest.mark.parametrize(
    ("factor", "kind"), [(2, "split"), (2.05, "real_move"), (0.4, "real_move")]
)
def test_a_halted_close_that_is_restated_exactly_is_a_split(closes, factor, kind):
    closes.iloc[DAY + 3 :, 0] *= factor
    closes.iloc[DAY : DAY + 4, 0] = factor * closes.iloc[DAY - 1, 0]
    assert kinds(clean(closes)) == [("A", DAYS[DAY], kind)]


def test_a_deep_fall_that_is_mostly_made_up_the_next_day_is_a_bad_print(closes):
    closes.iloc[DAY, 0] *= 0.28
    closes.iloc[DAY + 1 :, 0] *= 0.8
    assert kinds(clean(closes))[0] == ("A", DAYS[DAY], "spike")


def test_a_leap_all_the_way_back_from_a_deep_fall_is_left_out(closes):
    closes.iloc[DAY : DAY + 14, 0] *= 0.28
    closes.iloc[DAY + 15 :, 0] *= 0.8
    assert kinds(clean(closes))[1] == ("A", DAYS[DAY + 14], "level_break")


@pytest.mark.parametrize(("aftermath", "kind"), [(1, "level_break"), (0.85, "real_move")])
def test_a_third_leap_is_false_if_calm_days_followed_the_others(closes, aftermath, kind):
    for day in (10, 35):
        closes.iloc[day:, 0] *= 1.6
        closes.iloc[day + 1 :, 0] *= aftermath
    closes.iloc[60:, 0] *= 2.2
    assert [each[2] for each in kinds(clean(closes))] == ["real_move", "real_move", kind]


@pytest.mark.parametrize(("factor", "kind"), [(1.4, "level_break"), (0.6, "real_move")])
def test_a_lasting_jump_of_the_size_of_a_stocks_many_spikes_is_false(closes, factor, kind):
    closes.iloc[[10, 17, 24], 0] *= 1.4
    closes.iloc[DAY:, 0] *= factor
    assert [each[2] for each in kinds(clean(closes))] == [*["spike"] * 3, kind]


def test_a_rise_that_is_too_large_for_a_bid_and_fits_no_split_is_left_out(closes):
    closes.iloc[DAY:, 0] *= 12.5
    assert kinds(clean(closes)) == [("A", DAYS[DAY], "level_break")]


def test_a_rebound_is_real_when_the_other_stocks_are_wild_too(closes):
    closes.iloc[DAY, 0] *= 0.75
    assert kinds(clean(closes)) == [("A", DAYS[DAY], "spike")]
    closes.iloc[DAY:, 1:] *= np.linspace(0.88, 1.12, 8)
    np.testing.assert_array_equal(clean(closes).prices, closes)


def test_a_rebound_is_real_when_the_stock_was_already_falling(closes):
    closes.iloc[DAY, 0] *= 0.7
    for row in (DAY - 3, DAY - 2, DAY - 1):
        closes.iloc[row:, 0] *= 0.87
    np.testing.assert_array_equal(clean(closes).prices, closes)


def correction(verdict, ratio=1.0, day=DAY):
    return pd.DataFrame({"ticker": ["A"], "date": DAYS[day], "verdict": verdict, "ratio": ratio})


@pytest.mark.parametrize(("factor", "length"), [(0.5, 1), (0.5, 99), (0.01, 99)])
def test_a_move_that_the_user_calls_real_is_kept_and_never_hidden(closes, factor, length):
    closes.iloc[DAY : DAY + length, 0] *= factor
    cleaned = clean(closes, corrections=correction("real"))
    np.testing.assert_array_equal(cleaned.prices, closes)
    assert not cleaned.suspect[DAY, 0]


def test_a_rebound_that_the_user_calls_real_keeps_the_fall_before_it(closes):
    closes.iloc[DAY - 1, 0] *= 0.6
    np.testing.assert_array_equal(clean(closes, corrections=correction("real")).prices, closes)


@pytest.mark.parametrize("factor", [1.03, 2])
def test_a_price_that_the_user_calls_bad_is_left_out_however_small_its_move(closes, factor):
    closes.iloc[DAY, 0] *= factor
    cleaned = clean(closes, corrections=correction("bad_price"))
    assert np.argwhere(np.isnan(cleaned.prices)).tolist() == [[DAY, 0]]
    assert kinds(cleaned) == [("A", DAYS[DAY], "correction")]


@pytest.mark.parametrize("ratio", [1.05, 1.5, 2, 0.5])
def test_a_split_that_the_user_gives_is_undone_once(closes, ratio):
    expected = closes.copy()
    closes.iloc[DAY:, 0] /= ratio
    splits = pd.DataFrame({"ticker": ["A"], "date": [DAYS[DAY]], "ratio": [ratio]})
    cleaned = clean(closes, splits=splits, corrections=correction("split", ratio))
    np.testing.assert_allclose(cleaned.prices, expected)
    assert [each.move for each in cleaned.findings] == [pytest.approx(-np.log(ratio))]


@pytest.mark.parametrize(
    "unusable", [correction("split", 2), correction("real", day=5), correction("real", day=-1)]
)
def test_a_correction_that_does_not_apply_changes_nothing_and_is_listed(closes, unusable):
    closes.iloc[5, 0] = np.nan
    cleaned = clean(closes, last=DAYS[-2], corrections=unusable)
    np.testing.assert_array_equal(cleaned.prices, closes[:-1])
    assert kinds(cleaned) == [("A", unusable["date"][0], "unused_correction")]


def test_a_stock_is_a_member_from_joining_to_the_day_before_leaving(closes):
    spells = pd.DataFrame(
        {"ticker": ["A", "A", "B"], "joined": DAYS[[5, 20]].append(pd.DatetimeIndex([pd.NaT]))}
    ).assign(left=pd.DatetimeIndex([DAYS[7], DAYS[21], pd.NaT]))
    member = clean(closes, members=MemberList(spells, "test", False)).member
    assert np.flatnonzero(member[:, 0]).tolist() == [5, 6, 20]
    assert member[:, 1].all()
    assert not member[:, 2:].any()


faults = st.tuples(
    st.integers(30, 45),
    st.sampled_from([1, 2, 4, 12, 99]),
    st.sampled_from([0, 1, slice(None)]),
    st.sampled_from([np.nan, -1, 0.01, 0.3, 0.5, 0.7, 2, 3.5, 100, "stale"]),
)


reported = st.tuples(
    st.just("A"), st.sampled_from([*DAYS[30:48]]), st.sampled_from([0.5, 1.4, 2.0])
)


@given(st.lists(faults, min_size=1, max_size=6), st.none() | st.lists(reported, min_size=1))
def test_what_was_known_on_a_day_never_depends_on_later_prices(damage, events):
    splits = events and pd.DataFrame(events, columns=["ticker", "date", "ratio"])
    closes = calm_closes()
    for row, length, columns, fault in damage:
        cells = slice(row, row + length), columns
        values = closes.to_numpy().copy()
        values[cells] = values[row - 1, columns] if fault == "stale" else values[cells] * fault
        closes = pd.DataFrame(values, closes.index, closes.columns)
    whole = clean(closes, splits=splits)
    assert not (whole.prices <= 0).any()
    for last in range(30, 52, 2):
        cut = clean(closes, last=DAYS[last], splits=splits)
        np.testing.assert_array_equal(cut.suspect, whole.suspect[: last + 1])
        np.testing.assert_array_equal(cut.short, whole.short[: last + 1])
        settled = ~cut.suspect[-1]
        np.testing.assert_array_equal(cut.prices[:, settled], whole.prices[: last + 1, settled])


def test_a_pending_jump_is_held_as_filed_and_hidden_from_models(closes):
    closes.iloc[-2:, 0] *= 0.78
    cleaned = clean(closes)
    np.testing.assert_array_equal(cleaned.marks, closes)
    np.testing.assert_array_equal(np.isnan(cleaned.prices), cleaned.pending)
    assert np.argwhere(cleaned.pending).tolist() == [[len(DAYS) - 2, 0], [len(DAYS) - 1, 0]]


def test_repeats_are_marked_from_the_first(closes):
    closes.iloc[DAY : DAY + 6, 0] = closes.iloc[DAY - 1, 0]
    assert np.argwhere(clean(closes).repeated).tolist() == [[DAY + lag, 0] for lag in range(6)]


@pytest.mark.parametrize(
    ("first", "scale", "renamed"), [(0, 0.9, {}), (DAY, 1, {}), (DAY, 0.9, {"A": "NEW"})]
)
def test_a_renamed_stock_is_held_on_under_its_new_ticker(closes, first, scale, renamed):
    true = closes["A"].copy()
    closes["NEW"], closes["A"] = scale * true.iloc[first:], true.iloc[: DAY + 1]
    cleaned = clean(closes, renamed=renamed)
    assert cleaned.successors == {0: (DAY, 9)}
    np.testing.assert_allclose(cleaned.marks[:, 0], true)
    np.testing.assert_array_equal(cleaned.prices, closes)


def test_a_stock_that_joins_as_another_leaves_is_no_successor(closes):
    closes["NEW"], closes["A"] = 1.01 * closes["A"].iloc[DAY:], closes["A"].iloc[: DAY + 1]
    assert clean(closes).successors == {}


@pytest.mark.parametrize("stocks", [1, 3, 9])
@pytest.mark.parametrize("fill", [pd.DataFrame.ffill, pd.DataFrame.copy, lambda it: it.fillna(0)])
def test_without_a_calendar_filled_and_empty_rows_are_holidays(closes, fill, stocks):
    closes = closes.iloc[:, :stocks]
    every_day = fill(closes.reindex(pd.date_range(DAYS[0], DAYS[-1])))
    cleaned = clean_prices(MarketPrices(Market("frame", None), every_day, "test"))
    assert cleaned.dates.equals(DAYS)
    np.testing.assert_array_equal(cleaned.prices, closes)


@pytest.mark.parametrize(
    ("fill", "calendar", "since"),
    [("ffill", None, "2018"), ("copy", None, "2018"), ("copy", "XNYS", "2019")],
)
def test_merged_exchanges_keep_every_return_across_their_own_holidays(fill, calendar, since):
    codes = ["XLON", "XNYS", "XTKS"]
    random, parts = np.random.default_rng(0), []
    for code in codes:
        days = Market(code, code).trading_days(*pd.to_datetime(["2018-01-04", "2019-12-20"]))
        steps = random.normal(0, 0.01, (len(days), 3))
        parts.append(pd.DataFrame(np.exp(steps.cumsum(axis=0)), days).add_prefix(code))
    merged = pd.concat(parts, axis=1, sort=True)
    cleaned = clean_prices(MarketPrices(Market("world", calendar), getattr(merged, fill)(), "test"))
    later = cleaned.dates >= since
    np.testing.assert_array_equal(cleaned.prices[later], merged.ffill().loc[cleaned.dates[later]])
    assert not cleaned.short[later].any()
    assert calendar or cleaned.dates.equals(merged.index)


@pytest.fixture
def long_closes():
    """100 stocks over six years."""
    days = pd.bdate_range("2015", periods=1512)
    steps = np.random.default_rng(0).normal(0, 0.008, (len(days), 100))
    return pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), days).add_prefix("S")


def verdicts(closes, *span, **more):
    received = MarketPrices(Market("long", None), closes, "test", **more)
    return [each.kind for each in clean_prices(received, *span).findings]


@pytest.mark.parametrize("adjusted", [False, True])
def test_calm_falls_are_real_in_a_file_that_has_long_shown_no_split(long_closes, adjusted):
    for column, factor in enumerate([0.5, 0.25, 0.2, 0.1]):
        long_closes.iloc[800 + 10 * column :, column] *= factor
    assert verdicts(long_closes, adjusted=adjusted) == ["real_move"] * 4
    assert verdicts(long_closes, long_closes.index[700], adjusted=adjusted) == ["real_move"] * 4


def test_later_years_without_a_split_change_no_earlier_verdict(long_closes):
    long_closes.iloc[300:, 0] /= 2
    long_closes.iloc[800:, 1] /= 2
    assert verdicts(long_closes) == ["split", "split"]
    assert verdicts(long_closes[:804]) == ["split", "split"]


def test_a_file_whose_splits_begin_late_is_soon_seen_to_be_unadjusted(long_closes):
    for column in range(10):
        long_closes.iloc[600 + 10 * column :, column] /= 2
    assert verdicts(long_closes) == ["real_move"] * 3 + ["split"] * 7


def test_a_reported_split_is_undone_however_long_none_was_seen(long_closes):
    long_closes.iloc[1000:, 0] /= 2
    splits = pd.DataFrame({"ticker": ["S0"], "date": long_closes.index[1000], "ratio": 2.0})
    assert verdicts(long_closes, splits=splits) == ["split"]


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize("rebound", [1.1, 1.17, 1.25])
def test_a_markets_crash_and_rebound_are_real_however_few_stocks_show_them(closes, count, rebound):
    closes = closes.iloc[:, :count].copy()
    closes.iloc[DAY:] *= [0.8, 0.81, 0.82, 0.88][:count]
    closes.iloc[DAY + 1 :] *= rebound
    cleaned = clean(closes)
    np.testing.assert_array_equal(cleaned.prices, closes)
    assert not cleaned.suspect[DAY].any()


@pytest.mark.parametrize("count", [2, 4])
def test_so_is_the_crash_of_a_few_related_stocks_among_many(count):
    random = np.random.default_rng(0)
    steps = random.normal(0, 0.007, (len(DAYS), 30))
    steps[:, :count] += random.normal(0, 0.01, (len(DAYS), 1))
    steps[DAY : DAY + 2, :count] += [[-0.22], [0.19]]
    steps[DAY : DAY + 2, 29] += [-0.22, 0.22]
    closes = pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), DAYS).add_prefix("S")
    assert kinds(clean(closes)) == [("S29", DAYS[DAY], "spike")]


@pytest.mark.parametrize(("count", "factor"), [(1, 0.7), (1, 1.25), (4, 0.7), (4, 1.25)])
def test_among_few_stocks_a_bad_print_that_no_panic_explains_is_left_out(closes, count, factor):
    closes.iloc[DAY, 0] *= factor
    assert kinds(clean(closes.iloc[:, :count])) == [("A", DAYS[DAY], "spike")]


def test_so_is_a_low_print_in_a_series_as_calm_as_an_exchange_rate(closes):
    rate = closes[["A"]] ** 0.4
    rate.iloc[DAY] *= 0.8
    assert kinds(clean(rate)) == [("A", DAYS[DAY], "spike")]

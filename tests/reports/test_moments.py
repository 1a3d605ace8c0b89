import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

from drnflow.evaluation.summary import pool_moments
from drnflow.reports.moments import report


def four_moments(values):
    return [np.mean(values), np.var(values), stats.skew(values), stats.kurtosis(values)]


def drawn(run, **choices):
    ax = run.plot_moments(Figure().add_subplot(), **choices)
    return {line.get_label(): line for line in ax.lines}


def test_pooling_days_gives_the_moments_of_all_their_returns():
    generator = np.random.default_rng(0)
    days = generator.exponential(size=(30, 50)) * generator.normal(size=(30, 1))
    pooled = pool_moments(np.array([four_moments(day) for day in days]))
    assert list(pooled.values()) == pytest.approx(four_moments(days.ravel()))


def test_the_report_has_the_newest_forecast_and_the_moments_of_the_outcomes(backtest_run):
    rows = report(backtest_run.view(), 3).rows
    forecast = backtest_run.forecast(horizon=3)
    newest = stats.rv_histogram((forecast.pmf, forecast.grid.edges), density=False).stats(
        moments="mvsk"
    )
    realised = four_moments(backtest_run.outcomes(3)["return"])
    for column, expected in (("newest forecast", newest), ("pooled realised", realised)):
        in_percent = np.array(expected) * [1e2, 1e4, 1, 1]
        assert [float(row[column]) for row in rows] == pytest.approx(in_percent, abs=0.006)


@pytest.mark.parametrize(
    ("moment", "column", "factor"),
    [
        ("mean", "mean", 1e2),
        ("variance", "variance", 1e4),
        ("skewness", "skewness", 1),
        ("kurtosis", "excess_kurtosis", 1),
    ],
)
def test_each_moment_is_drawn_by_day_month_and_horizon(backtest_run, moment, column, factor):
    rows = backtest_run.select("moments", model="ensemble", horizon=3).set_index("target_date")
    pair = rows[[column, f"realized_{column}"]] * factor
    monthly = pair.dropna().resample("MS").mean()
    for by, expected in (("day", pair), ("month", monthly)):
        lines = drawn(backtest_run, moment=moment, by=by, horizon=3)
        found = np.column_stack([lines[name].get_ydata() for name in ("forecast", "realised")])
        np.testing.assert_allclose(found, expected)

    position = ["mean", "variance", "skewness", "kurtosis"].index(moment)
    outcomes = [four_moments(backtest_run.outcomes(k)["return"])[position] for k in (1, 3)]
    realised = drawn(backtest_run, moment=moment, by="horizon")["realised"]
    assert realised.get_ydata() == pytest.approx(np.array(outcomes) * factor, rel=0.01)


def test_skewness_is_set_against_that_of_the_returns(backtest_run):
    rows = backtest_run.select("moments", model="ensemble", horizon=1).dropna(
        subset="realized_mean"
    )
    dots = next(iter(drawn(backtest_run, moment="skewness").values()))
    np.testing.assert_allclose(dots.get_xydata(), rows[["realized_skewness", "skewness"]])


def test_a_forecast_without_an_outcome_has_its_moments_by_day(unscored_run):
    line = drawn(unscored_run, moment="variance", by="day")["forecast"]
    assert line.get_ydata()[0] == pytest.approx(unscored_run.forecast().variance * 1e4)


def test_a_constant_forecast_has_no_correlation_with_the_outcomes(cumulative_run):
    """EWMA has no drift, so its means differ only by rounding."""
    backtest = cumulative_run.summary().query("kind == 'backtest'")
    correlations = backtest.set_index("model")["mean_correlation"]
    assert correlations["ewma"].isna().all()
    assert correlations["persistence"].notna().all()

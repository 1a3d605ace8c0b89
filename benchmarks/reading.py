"""Time to read simulated prices with drnflow and with plain pandas.

    python -m benchmarks.reading

pandas is told each file's layout, and checks nothing. Both give the same closes.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import markdown
from drnflow.data.readers import read_closes

REPEATS = 5


def simulated_closes(days: int, stocks: int) -> pd.DataFrame:
    """Random walks, a fifth of which are listed late."""
    random = np.random.default_rng(0)
    prices = 100 * np.exp(random.normal(0, 0.015, (days, stocks)).cumsum(axis=0))
    prices[: days // 3, ::5] = np.nan
    dates = pd.bdate_range("2005-01-03", periods=days, name="date")
    return pd.DataFrame(prices.round(4), dates, [f"S{at:04}.L" for at in range(stocks)])


def wide(path: Path, **options) -> pd.DataFrame:
    return pd.read_csv(path, index_col="date", parse_dates=True, **options)


def long(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, parse_dates=["date"])
    return table.pivot(index="date", columns="ticker", values="close")


def one_a_stock(folder: Path) -> pd.DataFrame:
    files = sorted(folder.iterdir())
    return pd.concat({path.stem: wide(path)["Close"] for path in files}, axis=1, sort=True)


def cases(folder: Path):
    """Each case's name, its file, and how pandas reads it."""
    for days, stocks in ((4000, 100), (4000, 500), (1000, 3000)):
        path = folder / f"wide{stocks}.csv"
        simulated_closes(days, stocks).to_csv(path)
        yield f"Wide CSV, {days:,} days of {stocks:,} stocks", path, wide
    closes = simulated_closes(4000, 100)
    closes.to_csv(path := folder / "commas.csv", sep=";", decimal=",")
    yield "Wide CSV with decimal commas, 100 stocks", path, lambda p: wide(p, sep=";", decimal=",")
    stacked = closes.rename_axis(columns="ticker").stack().dropna().rename("close")
    stacked.to_csv(path := folder / "long.csv")
    yield "Long CSV, 100 stocks", path, long
    (path := folder / "stocks").mkdir()
    for ticker, series in closes.items():
        fields = {"Open": series, "High": series, "Low": series, "Close": series, "Volume": 1000}
        pd.DataFrame(fields).dropna().to_csv(path / f"{ticker}.csv")
    yield "A folder of 100 stocks' downloads", path, one_a_stock


def milliseconds(read, path: Path) -> list[float]:
    """The wall time and the CPU time."""
    began = time.perf_counter(), time.process_time()
    read(path)
    return [1000 * (time.perf_counter() - began[0]), 1000 * (time.process_time() - began[1])]


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, path, plain in cases(Path(folder)):
            np.testing.assert_allclose(read_closes(path).closes, plain(path))
            turns = [
                [milliseconds(read, path) for read in (read_closes, plain)] for _ in range(REPEATS)
            ]
            rows.append((name, *np.median(turns, axis=0).T.ravel().round().astype(int)))
    columns = ["File", "drnflow, ms", "pandas, ms", "drnflow, CPU ms", "pandas, CPU ms"]
    print(markdown(pd.DataFrame(rows, columns=columns)))


if __name__ == "__main__":
    main()

"""The peer of a cumulative backtest: python -m benchmarks.garch_loop FILE

A plain loop of arch's GJR-GARCH with Student t errors over the same stocks and windows. It gives
each stock's variance over 1, 5 and 21 days from every test day. It does no cleaning,
scoring or writing.
"""

import sys

import numpy as np
import pandas as pd
from arch import arch_model

FIRST_TEST_DAY, TEST_DAYS, FEWEST_DAYS = 600, 300, 100


def main(file: str) -> None:
    closes = pd.read_parquet(file).loc["2007-01-01":]
    returns = 100 * np.log(closes.where(closes > 0)).diff()
    forecasts = []
    for ticker in returns:
        for first in range(FIRST_TEST_DAY, len(returns), TEST_DAYS):
            series = returns[ticker].iloc[: first + TEST_DAYS].dropna()
            known = returns[ticker].iloc[:first].count()
            if FEWEST_DAYS <= known < len(series):
                model = arch_model(series, p=1, o=1, q=1, dist="t", rescale=False)
                fit = model.fit(last_obs=known, disp="off", show_warning=False)
                variances = fit.forecast(horizon=21, start=known).variance
                forecasts.append(variances.cumsum(axis=1).iloc[:, [0, 4, 20]])
    print(len(pd.concat(forecasts)), "forecasts")


if __name__ == "__main__":
    main(sys.argv[1])

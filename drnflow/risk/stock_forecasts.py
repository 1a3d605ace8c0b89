"""What a model of single stocks gives."""

from dataclasses import dataclass

from drnflow.distributions import Floats


@dataclass(frozen=True)
class StockForecasts:
    """A distribution for each stock's log return over the horizon, given by nine quantiles.

    `quantiles` is (origins, tickers, 9), at the levels `drnflow.LEVELS`. They must rise, and be
    finite wherever `history.listed` is set. The cross-section's pmf is the mixture of them.
    `beta` is (origins, tickers). `dispersion_band` is (origins, 3): the 5%, 50% and 95% quantiles
    of the standard deviation across stocks. `results_share` is (origins, tickers): the share of
    each variance that comes from the company's own results, and so is tied to no other stock.

    >>> import numpy as np
    >>> even = 0.1 * (drnflow.LEVELS - 0.5)  # any return from -5% to 5% is as likely
    >>> StockForecasts(np.tile(even, (2, 30, 1))).quantiles.shape  # two origins, 30 stocks
    (2, 30, 9)
    """

    quantiles: Floats
    beta: Floats | None = None
    dispersion_band: Floats | None = None
    results_share: Floats | None = None

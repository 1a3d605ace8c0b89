"""Scores of forecasts, as pmfs or as quantiles, against the samples that they forecast."""

import numpy as np

from drnflow.distributions.grid import Floats, Grid, Integers, edge_cdfs, sum_by_cell
from drnflow.distributions.samples import sample_counts

# The likelihood mixes in a flat density on -1 to 1, so that a stray return costs a finite amount.
FLAT_WEIGHT = 1e-4


def score_pmfs(grid: Grid, pmfs: Floats, samples: Floats, outcome: Integers) -> dict[str, Floats]:
    """Score pmf i, of (forecasts, bins), against row `outcome[i]` of `samples` (days, stocks).

    With F the forecast's cdf, f its density and G the empirical cdf of the samples:

    - `cramer` is the integral of (F - G)^2 over the whole line;
    - `crps`, the mean CRPS over samples, is that plus the integral of G (1 - G);
    - `log_likelihood` is the sum over samples of log((1 - w) f(x) + w / 2), w = FLAT_WEIGHT.

    All are exact for a piecewise-flat density. Each day's samples are first reduced to a few sums
    a bin, so a further forecast of that day costs nothing for each stock.
    """
    counts = sample_counts(samples)
    rows, columns = np.nonzero(~np.isnan(samples))
    values = samples[rows, columns]
    index, share = grid.locate(values)
    distance_off_grid = np.maximum(grid.lower - values, 0) + np.maximum(values - grid.upper, 0)

    def by_bin(weights: Floats) -> Floats:
        """One weight a sample -> their sums, (days, bins)."""
        return sum_by_cell(rows, index, (len(samples), grid.bins), weights)

    # The CRPS is the integral of F^2 - 2 F G + G. Across a bin, at u from 0 to 1, F is
    # cdf_below + pmf u. So a bin needs only two integrals of G: of G itself, and of u G.
    weight = 1 / counts[rows]
    samples_below = edge_cdfs(by_bin(weight))[:, :-1]
    integral_of_g = (samples_below + by_bin(weight * (1 - share)))[outcome]
    integral_of_ug = (samples_below + by_bin(weight * (1 - share**2)))[outcome] / 2
    cdf_below = edge_cdfs(pmfs)[:, :-1]
    flat_terms = _dot(cdf_below, cdf_below + pmfs - 2 * integral_of_g)
    rising_terms = _dot(pmfs, pmfs / 3 - 2 * integral_of_ug)
    on_grid = grid.width * (flat_terms + rising_terms + integral_of_g.sum(axis=1))
    off_grid = by_bin(weight * distance_off_grid).sum(axis=1)[outcome]
    crps = on_grid + off_grid

    within = by_bin((distance_off_grid == 0).astype(np.float64))
    outside = (counts - within.sum(axis=1))[outcome]
    log_density = np.log((1 - FLAT_WEIGHT) / grid.width * pmfs + FLAT_WEIGHT / 2)
    return {
        "n_stocks": counts[outcome],
        "n_outside": outside,
        "log_likelihood": _dot(within[outcome], log_density) + outside * np.log(FLAT_WEIGHT / 2),
        "crps": crps,
        "cramer": crps - _unavoidable_crps(samples)[outcome],
    }


def js_divergence(first: Floats, second: Floats) -> Floats:
    """H((p + q) / 2) - (H(p) + H(q)) / 2, H the entropy in nats: (..., bins) twice -> (...)."""
    mean_entropy = (_entropy(first) + _entropy(second)) / 2
    return np.maximum(_entropy((first + second) / 2) - mean_entropy, 0)


def coverage(samples: Floats, outcome: Integers, low: Floats, high: Floats) -> Floats:
    """The share of the samples in row `outcome[i]` that lie from `low[i]` to `high[i]`."""
    inside = np.empty(len(outcome))
    for row, ordered in enumerate(np.sort(samples, axis=1)):
        forecasts = np.flatnonzero(outcome == row)
        up_to_high = ordered.searchsorted(high[forecasts], side="right")
        inside[forecasts] = up_to_high - ordered.searchsorted(low[forecasts])
    return inside / sample_counts(samples)[outcome]


def pinball_losses(quantiles: Floats, outcomes: Floats, levels: Floats) -> Floats:
    """The mean over levels p of (p - 1[y < q]) (y - q): (rows, levels) and (rows,) -> (rows,)."""
    errors = outcomes[:, None] - quantiles
    # A term is p * error - min(error, 0). Products with vectors add up short rows fastest.
    equal_weights = np.full(len(levels), 1 / len(levels), errors.dtype)
    level_weights = (levels / len(levels)).astype(errors.dtype)
    return errors @ level_weights - np.minimum(errors, 0) @ equal_weights


def _unavoidable_crps(samples: Floats) -> Floats:
    """The integral of G (1 - G): what a forecast of exactly these samples would still score."""
    gaps = np.diff(np.sort(samples, axis=1))  # between neighbouring samples, where G is constant
    cdf = np.arange(1, samples.shape[1]) / np.maximum(sample_counts(samples), 1)[:, None]
    return np.nansum(gaps * cdf * (1 - cdf), axis=1)


def _entropy(pmfs: Floats) -> Floats:
    return -_dot(pmfs, np.log(np.maximum(pmfs, np.finfo(pmfs.dtype).tiny)))


def _dot(first: Floats, second: Floats) -> Floats:
    return np.einsum("...i,...i->...", first, second)

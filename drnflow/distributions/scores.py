"""Scores of pmfs against the samples that they forecast."""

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
    beyond = np.maximum(grid.lower - values, 0) + np.maximum(values - grid.upper, 0)

    def by_bin(weights: Floats) -> Floats:
        return sum_by_cell(rows, index, (len(samples), grid.bins), weights)

    # The CRPS of x is the integral of F^2 - 2 F 1(y > x) + 1(y > x); F is linear within a bin.
    weight = 1 / counts[rows]
    earlier = edge_cdfs(by_bin(weight))[:, :-1]
    mean_step = (earlier + by_bin(weight * (1 - share)))[outcome]
    mean_ramp = (earlier + by_bin(weight * (1 - share**2)))[outcome] / 2
    left = edge_cdfs(pmfs)[:, :-1]
    inside = _dot(left, left + pmfs - 2 * mean_step) + _dot(pmfs, pmfs / 3 - 2 * mean_ramp)
    crps = grid.width * (inside + mean_step.sum(axis=1)) + by_bin(weight * beyond).sum(1)[outcome]

    within = by_bin((beyond == 0).astype(np.float64))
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
    """The Jensen-Shannon divergence in nats: (..., bins) twice -> (...)."""
    return np.maximum(_entropy((first + second) / 2) - (_entropy(first) + _entropy(second)) / 2, 0)


def coverage(samples: Floats, outcome: Integers, low: Floats, high: Floats) -> Floats:
    """The share of the samples in row `outcome[i]` that lie from `low[i]` to `high[i]`."""
    held = np.empty(len(outcome))
    for row, ordered in enumerate(np.sort(samples, axis=1)):
        asked = outcome == row
        held[asked] = ordered.searchsorted(high[asked], "right") - ordered.searchsorted(low[asked])
    return held / sample_counts(samples)[outcome]


def _unavoidable_crps(samples: Floats) -> Floats:
    """The integral of G (1 - G): what a forecast of exactly these samples would still score."""
    below = np.arange(1, samples.shape[1]) / np.maximum(sample_counts(samples), 1)[:, None]
    return np.nansum(np.diff(np.sort(samples, axis=1)) * below * (1 - below), axis=1)


def _entropy(pmfs: Floats) -> Floats:
    return -_dot(pmfs, np.log(np.maximum(pmfs, np.finfo(pmfs.dtype).tiny)))


def _dot(first: Floats, second: Floats) -> Floats:
    return np.einsum("...i,...i->...", first, second)


def pinball_losses(quantiles: Floats, outcomes: Floats, levels: Floats) -> Floats:
    """The mean over levels p of (p - 1[y < q]) (y - q): (rows, levels) and (rows,) -> (rows,)."""
    misses = outcomes[:, None] - quantiles
    weights = (np.array([levels, np.ones_like(levels)]) / len(levels)).astype(misses.dtype)
    return misses @ weights[0] - np.minimum(misses, 0) @ weights[1]

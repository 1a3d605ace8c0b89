"""A grid and a bandwidth that are learnt from training samples."""

from numbers import Integral, Real
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from drnflow.distributions.grid import Floats, Grid
from drnflow.distributions.kde import Samples, pmfs_of_sets
from drnflow.distributions.samples import SampleSets
from drnflow.errors import InputError

_MARGIN = 3  # bandwidths between the outer quantiles and the ends of the grid
_NARROWEST = 0.25  # of a bin; a narrower kernel gives little but the histogram


class KDETransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turns sets of samples into pmfs, as a scikit-learn transformer.

    Args:
        bins: the number of bins in each pmf.
        bandwidth: the kernel's standard deviation, in the samples' units. By default it is the
            median over the training sets of Silverman's rule, and at least a quarter of a bin.
        tail: the share of the training samples, at each end, that may lie beyond the grid, so
            that an outlier does not stretch it. The end bins take whatever lies beyond.

    After `fit`, `grid_` is the `Grid` and `bandwidth_` the bandwidth. All sets share them, so
    inputs in different units need a transformer each.

    >>> transformer = KDETransformer(bins=4, bandwidth=1, tail=0).fit([[1, 2, 3], [2, 5]])
    >>> transformer.grid_
    Grid(lower=-2.0, upper=8.0, bins=4)
    >>> transformer.transform([[3]]).round(2)
    array([[0.01, 0.49, 0.49, 0.01]])
    """

    grid_: Grid
    bandwidth_: float

    def __init__(self, bins: int = 100, *, bandwidth: float | None = None, tail: float = 0.001):
        self.bins = bins
        self.bandwidth = bandwidth
        self.tail = tail

    def fit(self, X: Samples, y: object = None) -> Self:
        """Learn the grid and bandwidth from the sets `X`, as `kde_pmfs` takes them. Ignores `y`."""
        bins, bandwidth, tail = self.bins, self.bandwidth, self.tail
        if not isinstance(bins, Integral) or bins < 1:
            raise InputError(f"bins is {bins!r}; give a whole number of 1 or more.")
        if bandwidth is not None and not (isinstance(bandwidth, Real) and 0 < bandwidth < np.inf):
            raise InputError(f"bandwidth is {bandwidth!r}; give a positive number, or None.")
        if not (isinstance(tail, Real) and 0 <= tail < 0.5):
            raise InputError(f"tail is {tail!r}; give a share from 0 to below 0.5.")
        sets = _filled_sets(X)
        if not len(sets.values) or not np.isfinite(sets.values).all():
            raise InputError("X has no samples, or an infinite one; give finite samples.")
        lower, upper = np.quantile(sets.values, [tail, 1 - tail]).tolist()
        bandwidth = bandwidth or max(_silverman(sets), _NARROWEST * (upper - lower) / bins)
        if not bandwidth:
            raise InputError(f"Nearly every sample is {lower:g}, so give a bandwidth.")
        self.grid_ = Grid(lower - _MARGIN * bandwidth, upper + _MARGIN * bandwidth, bins)
        self.bandwidth_ = bandwidth
        self._n_features_out = bins  # from which scikit-learn names the output's columns
        # This records n_features_in_, as scikit-learn expects. Later sets may be of other sizes.
        validate_data(self, X, skip_check_array=True)
        return self

    def transform(self, X: Samples) -> Floats:
        """A pmf for each set in `X`: (n, samples) -> (n, bins), and likewise with more axes."""
        check_is_fitted(self)
        return pmfs_of_sets(_filled_sets(X), self.grid_, self.bandwidth_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags


def _filled_sets(samples: Samples) -> SampleSets:
    sets = SampleSets.of(samples)
    counts = np.bincount(sets.sets, minlength=sets.size).reshape(sets.shape)
    if not counts.all():
        place = np.argwhere(counts == 0)[0].tolist()
        raise InputError(f"X{place} has no samples; leave out its row, in y too.")
    return sets


def _silverman(sets: SampleSets) -> float:
    """The median over the sets of 0.9 min(deviation, interquartile range / 1.34) n^(-1/5)."""
    bandwidths = []
    starts_of_sets = np.flatnonzero(np.diff(sets.sets)) + 1
    for values in np.split(sets.values, starts_of_sets):
        first, third = np.quantile(values, [0.25, 0.75])
        deviation = values.std(ddof=1) if np.ptp(values) else 0
        spread = min(deviation, (third - first) / 1.34) or deviation  # ties can close the quartiles
        bandwidths.append(0.9 * spread * len(values) ** -0.2)
    return float(np.median(bandwidths))

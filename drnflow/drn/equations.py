"""The paper's equations 5 to 7, written to be read. The tests hold the fast layers to them."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def log_layer(
    log_pmfs: Array,
    weight: Array,
    quadratic_bias: Array,
    quadratic_position: Array,
    absolute_bias: Array,
    absolute_position: Array,
    *,
    bins: int,
) -> Array:
    """One layer, term by term, in logarithms so that nothing underflows.

    Args:
        log_pmfs: the logarithms of the input pmfs, (batch, inputs, input bins).
        weight: (outputs, inputs). The two biases and their positions are (outputs,).
        bins: the number of bins in each output.

    Returns:
        The logarithms of the output pmfs, (batch, outputs, bins).

    >>> no_bias = np.zeros((4, 1))
    >>> np.exp(log_layer(np.log([[[0.9, 0.1]]]), np.array([[4.0]]), *no_bias, bins=2)).round(3)
    array([[[0.685, 0.315]]])
    """
    s, t = bin_centres(bins), bin_centres(log_pmfs.shape[-1])
    # Equation 5: blur each input by its own kernel, and multiply the results.
    terms = log_pmfs[:, None, :, None, :] - weight[:, :, None, None] * (s[:, None] - t) ** 2
    log_product = np.logaddexp.reduce(terms, axis=-1).sum(axis=2)
    # Equation 6: the biases pull the output towards their positions.
    quadratic = quadratic_bias[:, None] * (s - quadratic_position[:, None]) ** 2
    absolute = absolute_bias[:, None] * np.abs(s - absolute_position[:, None])
    unnormalised = log_product - quadratic - absolute
    # Equation 7: each output sums to 1.
    return unnormalised - np.logaddexp.reduce(unnormalised, axis=-1, keepdims=True)


def bin_centres(bins: int) -> Array:
    """The centres of equal bins on the unit support."""
    return (np.arange(bins) + 0.5) / bins

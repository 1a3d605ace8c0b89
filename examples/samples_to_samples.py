"""Regress one set of samples on another, as the paper does with the nuclei of cells.

Each of 277 simulated frames has about 200 cells. Given the lengths of a frame's long axes, the
network predicts the distribution of its short axes. No cell needs matching between the two sets.
"""

import numpy as np

from drnflow.distributions import KDETransformer
from drnflow.drn import DRNRegressor


def simulate_frames(frames=277, seed=0):
    """Long and short axes: two lists with an array for each frame, of 176 to 221 cells."""
    random = np.random.default_rng(seed)
    typical = 0.5 + 0.1 * np.sin(np.arange(frames) / 15)
    long_axes = [random.normal(mean, 0.08, random.integers(176, 222)) for mean in typical]
    return long_axes, [random.normal(0.05 + 0.6 * lengths, 0.05) for lengths in long_axes]


def main():
    long_axes, short_axes = simulate_frames()
    # Each grid and bandwidth is learnt from the 200 training frames alone.
    X = KDETransformer().fit(long_axes[:200]).transform(long_axes)
    to_labels = KDETransformer()
    Y = to_labels.fit_transform(short_axes[:200])

    model = DRNRegressor().fit(X[:200], Y)

    grid = to_labels.grid_
    actual = np.vstack([grid.histograms(lengths[None]) for lengths in short_axes[200:]])
    forecasts = {"DRN": model.predict(X[200:]), "mean of the training frames": Y.mean(0)}
    print("Mean log density of a short axis in the last 77 simulated frames (higher is better)")
    for name, pmfs in forecasts.items():
        density = np.maximum(pmfs / grid.width, 1e-12)  # a KDE is zero far from its samples
        print(f"{name}: {(actual * np.log(density)).sum(1).mean():.3f}")


if __name__ == "__main__":
    main()

"""Grids, batches of pmfs, their moments and scores. The distribution is on the last axis."""

from typing import Any

from drnflow.distributions.grid import Floats, Grid, Integers
from drnflow.distributions.kde import kde_pmfs

__all__ = ["Floats", "Grid", "Integers", "KDETransformer", "kde_pmfs"]


def __getattr__(name: str) -> Any:
    if name != "KDETransformer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from drnflow.distributions.kde_transformer import KDETransformer  # scikit-learn is slow to load

    return KDETransformer

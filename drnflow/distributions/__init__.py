"""Grids, batches of pmfs, their moments and scores. The distribution is on the last axis."""

from drnflow.distributions.grid import Floats, Grid, Integers
from drnflow.distributions.kde import kde_pmfs
from drnflow.distributions.kde_transformer import KDETransformer

__all__ = ["Floats", "Grid", "Integers", "KDETransformer", "kde_pmfs"]

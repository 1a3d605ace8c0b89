"""Distribution regression networks: pmfs in, pmfs out."""

from drnflow.drn.network import DRN, DRNLayer
from drnflow.drn.propagation import propagate
from drnflow.drn.regressor import DRNRegressor
from drnflow.drn.training.objective import js_divergence

__all__ = ["DRN", "DRNLayer", "DRNRegressor", "js_divergence", "propagate"]

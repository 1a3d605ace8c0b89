"""The Forecaster interface, one file a model, and the walk-forward loop."""

from drnflow.models.interface import Blend, Forecaster, Forecasts
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.state import State

__all__ = ["Blend", "Forecaster", "Forecasts", "State", "StockForecasts"]

"""The Forecaster interface, one file a model, and the walk-forward loop."""

from drnflow.models.interface import Blend, Forecaster, Forecasts, State, StockForecasts

__all__ = ["Blend", "Forecaster", "Forecasts", "State", "StockForecasts"]

"""Simple forecasts that any model has to beat."""

"""Forecasts and what happened -> scores, skill and the summary."""

"""Fitting a network: the objective and its optimisers."""

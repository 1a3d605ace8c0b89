"""Models built up from each stock's own returns."""

"""Each stock's own distribution."""

"""Other regressions from distributions to distributions, from the literature."""

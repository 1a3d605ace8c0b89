"""The model of tradable returns: each stock, how they move together, and portfolios."""

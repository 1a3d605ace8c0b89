"""Closes as received -> clean closes, with all that was done listed."""

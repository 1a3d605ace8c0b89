"""Taking vendors' faults out of closes. `steps.clean_prices` is the way in."""

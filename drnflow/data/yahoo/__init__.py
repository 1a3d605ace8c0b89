"""Closes from Yahoo. `downloads.download_market` is the way in.

It asks through `client`, and `chart` reads each reply, with its `dividends` mended. `merging` joins
that to the ticker's history, which `price_store` keeps.
"""

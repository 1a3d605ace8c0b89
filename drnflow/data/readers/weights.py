"""A portfolio's weights as one frame."""

from typing import Unpack

import pandas as pd

from drnflow.data.readers.formats import Source, origin_of
from drnflow.data.readers.hints import Options
from drnflow.data.readers.holdings import read_holdings
from drnflow.errors import InputError


def read_weights(source: Source, **options: Unpack[Options]) -> pd.DataFrame:
    held = read_holdings(source, **options)
    if held.unit != "weight":
        raise InputError(f"{origin_of(source)}: give weights, as fractions of the capital.")
    weights = held.rows.rename(columns={"amount": "weight"})[["ticker", "weight", "date"]]
    weights.attrs["notes"] = held.notes
    return weights

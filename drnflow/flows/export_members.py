"""A market's member list as CSV, to edit in a spreadsheet and give back as members."""

import csv

import pandas as pd

from drnflow.data.markets import current_time
from drnflow.flows.steps.load_members import index_members
from drnflow.questions.choices import choose
from drnflow.reports.run import load_run
from drnflow.settings import Settings
from drnflow.store.folder import RunFolder
from drnflow.store.inputs import stored_input


def members_csv(settings: Settings, market: str) -> str:
    """A folder's own list, or its tickers if it has none; without `out`, the packaged list."""
    spells = _spells(settings, market)
    # A spreadsheet would run a cell such as =1+1. The reader takes the apostrophe off again.
    tickers = spells["ticker"].str.replace(r"^\s*([=+\-@])", r"'\1", regex=True)
    # Where the decimal mark is a comma, a semicolon outside quotes would begin another cell.
    has_semicolon = tickers.str.contains(";").any()
    return spells.assign(ticker=tickers).to_csv(
        index=False,
        lineterminator="\n",
        quoting=csv.QUOTE_ALL if has_semicolon else csv.QUOTE_MINIMAL,
    )


def _spells(settings: Settings, market: str) -> pd.DataFrame:
    if "out" not in settings.given():
        return index_members(market, settings, manifest=None, now=current_time())[0].spells
    choose("market", market, list(load_run(settings.out).manifest.markets))
    folder = RunFolder(settings.out)
    spells = stored_input(folder, "members", market)
    if spells is None:
        tickers = list(pd.read_parquet(folder.path / "prices" / f"{market}.parquet"))
        return pd.DataFrame({"ticker": tickers, "joined": None, "left": None})
    return spells

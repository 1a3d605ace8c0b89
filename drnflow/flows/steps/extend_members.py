"""A member list as given + the one that the folder holds -> a list that keeps the past."""

from dataclasses import replace

import pandas as pd

from drnflow.data.market_prices import MarketPrices


def with_past_members(
    received: MarketPrices, stored: pd.DataFrame | None, day: pd.Timestamp
) -> MarketPrices:
    """Dates in the list are taken at their word. Any change that it does not date falls on `day`.

    So a ticker that is struck off leaves on `day`, and one that is added bare joins then.
    """
    if received.members is None or stored is None:
        return received
    given = received.members.spells
    is_dated = given[["joined", "left"]].notna().any(axis=1)
    dated = given[given["ticker"].isin(given["ticker"][is_dated])]
    bare = set(given["ticker"]) - set(dated["ticker"])

    # A stored spell stays unless the list dates the same stretch of time itself.
    begins = dated["joined"].fillna(pd.Timestamp.min).groupby(dated["ticker"]).min()
    begins_at = begins.reindex(stored["ticker"]).to_numpy()
    kept = stored[pd.isna(begins_at) | (stored["left"] <= begins_at)]
    leaving = kept["left"].isna() & ~kept["ticker"].isin(bare)
    kept = kept.assign(left=kept["left"].mask(leaving, day))
    joiners = sorted(bare - set(kept["ticker"][kept["left"].isna()]))
    joining = pd.DataFrame({"ticker": joiners, "joined": day, "left": pd.NaT}).astype(given.dtypes)
    spells = pd.concat([dated, kept[~(kept["joined"] >= kept["left"])], joining])

    listed = set(spells["ticker"])
    return replace(
        received,
        members=replace(received.members, spells=spells.reset_index(drop=True)),
        findings=[
            it for it in received.findings if not (it.kind == "not_member" and it.ticker in listed)
        ],
    )

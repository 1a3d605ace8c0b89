"""Users' files, read as people save them.

Every reader takes the same three steps:

1. `formats` opens the source, and a function such as those of `headers` finds its header. That
   gives a `Table` of cells.
2. The reader of that kind of input (`closes`, `members`, `holdings`, `records`, `series` or
   `symbols`) gives each column its role, by its title in words.toml or by the user's `Hints`.
3. `dates` and `numbers` read those columns, each in one format.

A *title* is a column's name, and a *caption* is a line above the header. A *role* is what a column
holds, such as "date" or "close". A *field* is one of a stock's series, such as its high or volume.
What a reader leaves out or decides goes into the table's `notes`. What it cannot decide, it
refuses with an `InputError` that names the place and the fix.
"""

from drnflow.data.readers.closes import Reading, read_closes
from drnflow.data.readers.holdings import Holdings, read_holdings
from drnflow.data.readers.members import read_members
from drnflow.data.readers.records import read_events
from drnflow.data.readers.series import read_feature, read_rates
from drnflow.data.readers.symbols import read_symbols
from drnflow.data.readers.table import file_findings

__all__ = [
    "Holdings",
    "Reading",
    "file_findings",
    "read_closes",
    "read_events",
    "read_feature",
    "read_holdings",
    "read_members",
    "read_rates",
    "read_symbols",
]

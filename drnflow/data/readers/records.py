"""Tables with a row for each thing that happened to a ticker on a date, such as corrections."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Unpack

import numpy as np
import pandas as pd

from drnflow import limits
from drnflow.data.readers import names
from drnflow.data.readers.dates import dated_rows, take_dates
from drnflow.data.readers.formats import Source, load_table
from drnflow.data.readers.headers import row_naming_roles
from drnflow.data.readers.hints import Hints, Options
from drnflow.data.readers.table import Column, NoTableError, Rows, Table, check_limit
from drnflow.errors import option

_VERDICT_WORDS = {"real": r"real( move)?", "bad_price": r"bad( ?(price|print))?"}
_NUMBER = r"\d*[.,]?\d+"
# A spreadsheet takes 3:2 for a time, and saves it as 03:02:00.
_RATIO = rf"(?P<new>{_NUMBER}) ?(?:x|(?::|/|for|to) ?(?P<old>{_NUMBER})(?::00(?: am)?)?)?"


def load_records(
    source: Source, hints: Hints, kinds: Mapping[str, str]
) -> tuple[Table, dict[str, Column]]:
    """The table, and the column of each role, or None. A header alone is no fault.

    `kinds` gives each role a kind in words.toml to try first: "results_date" for the role "date".
    """

    def find_header(origin: str, top: Rows, hints: Hints) -> tuple[list[int], int]:
        row = row_naming_roles(top, hints, tuple({*kinds, *kinds.values()}), least=1)
        if row is None:
            problem = "found no header" if any(map(any, top)) else "it is empty"
            raise NoTableError(f"{origin}: {problem}. Give a header of {', '.join(kinds)}.")
        return [row], row + 1

    table = load_table(source, find_header, hints)
    columns: dict[str, Column] = {}
    for role, kind in kinds.items():
        fitting = names.best_matches(table.titles, kind, role)
        found = [col for col in fitting if col not in columns.values()]
        columns[role] = table.only_column(role, found[:1] if role == "ticker" else found)
    table.set_aside_columns([*columns.values(), *names.best_matches(table.titles, "event_type")])
    return table, columns


def take_records(
    table: Table, columns: Mapping[str, Column], *, required: Sequence[str], undated: str = ""
) -> pd.DataFrame:
    """The cells of the `required` roles, a column a role, once remarks have left the table.

    A row whose date matches the pattern `undated` is set aside.
    """
    for role in required:
        if columns[role] is None:
            raise table.role_error(f"found no column for the {role}", role)
    has_symbol = table.matching(columns["ticker"], r"[A-Z\d][A-Z\d.^=&/-]*")
    has_date = dated_rows(table, columns["date"])
    if "ticker" in required:  # a remark fills few of the cells
        filled = np.sum([~table.matching(columns[role], "") for role in required], axis=0)
        may_be_remark = filled <= len(required) / 2
    else:  # it stands among the dates, and starts with no digit
        may_be_remark = table.matching(columns["date"], r"(\D.*)?")
    table.drop_remarks(may_be_remark & ~has_symbol & ~has_date)
    if undated:
        table.drop_rows("rows with no date yet", table.matching(columns["date"], undated))
    for role in required:
        table.refuse_empty(columns[role])
    take_dates(table, columns["date"])
    rows = pd.DataFrame({role: table.text(columns[role]).to_pandas() for role in required})
    rows = rows.assign(ticker=table.tickers(columns["ticker"]), date=table.days)
    return rows.astype({"ticker": "str", "date": "M8[ns]"})


def read_corrections(source: Source, **options: Unpack[Options]) -> pd.DataFrame:
    """The columns market, ticker, date, verdict (real, bad_price or split) and a split's ratio.

    In `source`, a split's verdict is its new shares for old ones. Notes are in `attrs["notes"]`.

    >>> row = {"market": "dow30", "ticker": "aaa", "date": "2024-01-16", "verdict": "3-for-2"}
    >>> read_corrections(pd.DataFrame([row]))[["ticker", "verdict", "ratio"]].to_numpy().tolist()
    [['AAA', 'split', 1.5]]
    """
    roles = {role: role for role in ("market", "ticker", "date", "verdict")}
    table, columns = load_records(source, Hints(**options), roles)
    rows = take_records(table, columns, required=list(roles))
    check_limit(table.origin, len(rows), limits.MAX_DAYS, "rows")
    verdicts = [_verdict(table, columns["verdict"], text) for text in rows["verdict"]]
    parsed = pd.DataFrame(verdicts, columns=["verdict", "ratio"]).astype({"ratio": float})
    rows = rows.drop(columns="verdict").join(parsed)
    differs = rows.duplicated(["market", "ticker", "date"]) & ~rows.duplicated()
    table.refuse_rows(differs, None, "the ticker has another verdict that day. Keep one.")
    rows = rows.drop_duplicates(ignore_index=True)
    rows.attrs["notes"] = table.attributed_notes()
    return rows


def _verdict(table: Table, column: Column, text: str) -> tuple[str, float]:
    """The verdict and its ratio, which is 1 unless it is a split."""

    def number(part: str) -> float:
        if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", part):  # the mark may group thousands
            if table.hints.decimal is None:
                advice = f"Give {option('decimal', 'point')} or {option('decimal', 'comma')}."
                raise table.cell_error([column], text, f"reads two ways. {advice}")
            part = part.replace("." if table.hints.decimal == "comma" else ",", "")
        return float(part.replace(",", "."))

    plain = re.sub(r"(?<=.)[\s_\u2013-]+", " ", text.casefold())
    for verdict, pattern in _VERDICT_WORDS.items():
        if re.fullmatch(pattern, plain):
            return verdict, 1.0
    without_words = re.sub(r"reverse|stock|split:?|[()]", "", plain).strip(" '")
    found = re.fullmatch(_RATIO, without_words)
    new, old = map(number, found.groups(default="1")) if found else (0.0, 0.0)
    if not 0 < new < math.inf or not 0 < old < math.inf or new == old:
        advice = "Write real, bad_price, or a split's new shares for old ones, such as 2 or 1:10."
        raise table.cell_error([column], text, f"is no verdict. {advice}")
    if "reverse" in plain:  # people write it both as 1:10 and as 10:1
        return "split", min(new / old, old / new)
    return "split", new / old

"""What a portfolio's numbers are, whatever its layout: weights, money, or the sum of others."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from drnflow.data.readers.numbers import PERCENT
from drnflow.data.readers.table import Column, Table
from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags
from drnflow.errors import InputError, option

Unit = Literal["weight", "value", "shares"]

# SUM, NET and CASH are tickers, and Sum, Net and Cash need not be.
TOTAL = r"(?:(?i:(?:sub-? ?|\w+ )?totals?|summe|gesamt|合計)|Sum|Net|Gross)(?:[ :].*)?"
CASH = r"(?:[Cc]ash|[Mm]oney [Mm]arket|Pending)(?:[ _&(,].*)?|\$CASH|CASH[_ ].+"

_PERCENT_TITLE = f"(?i){PERCENT}|pct|per ?cent|prozent"
_MOST_LEVERAGE = 10  # gross weights above this are no fractions of a portfolio


def is_sum(total: Floats, parts: Floats, label: str) -> Flags:
    """Whether `total` is the sum of `parts` on their last axis, to 0.5% of the gross.

    The sum may be net or gross or, under a `label` such as "Total long", that of one side. TOTAL
    and Net are also tickers, and count as stocks where the weights need them to make 1 or 100.
    """
    net, gross = np.nansum(parts, axis=-1), np.nansum(np.abs(parts), axis=-1)
    longs, shorts = (net + gross) / 2, (net - gross) / 2
    sums = [net, gross] if label.isalpha() else [net, gross, longs, shorts]
    adds_up = np.any([np.abs(np.abs(each) - np.abs(total)) <= gross / 200 for each in sums], axis=0)
    if label not in ("TOTAL", "Net"):
        return adds_up
    completes = [np.isclose(gross + np.abs(total), whole, rtol=0.005) for whole in (1, 100)]
    return adds_up & ~np.any(completes, axis=0)


def weights_or_money(
    table: Table, columns: Sequence[int], numbers: Floats, *, may_be_money: bool = False
) -> tuple[Unit, Floats]:
    """What amounts of no stated unit are, and `numbers` (rows, columns) in that unit.

    They are percentages if they have % signs or add up to 100, and fractions if they are small.
    Otherwise they are money, where the table allows that, or else are refused.
    """
    has_percent = np.zeros(numbers.shape, bool)
    for place, column in enumerate(columns):
        if table.has_text(column):
            has_percent[:, place] = table.matching(column, f".*{PERCENT}.*")
    says_percent = len(columns) == 1 and re.search(_PERCENT_TITLE, table.label(columns[0]))
    if has_percent.any():
        if not says_percent:
            lacks_percent = ~has_percent & (np.abs(numbers) > 0)
            problem = "this weight has no % sign, and others have. Write them all alike."
            for column, rows in zip(columns, lacks_percent.T, strict=True):
                table.refuse_rows(rows, column, problem)
        return "weight", numbers / 100

    days, _ = pd.factorize(table.days, use_na_sentinel=False)  # all one, if there are no dates
    net = np.bincount(days, np.nansum(numbers, axis=1))
    gross = np.bincount(days, np.nansum(np.abs(numbers), axis=1))
    if gross.max() <= _MOST_LEVERAGE and not table.currencies:
        if says_percent and gross.any():
            raise table.error(
                f"the title says percent, yet the sizes add up to only {gross.max():.4g}. Call the "
                "column 'weight' if they are fractions, or else write each with a % sign.",
                column=columns[0],
            )
        return "weight", numbers
    near_100 = np.isclose(net, 100, atol=2) | np.isclose(gross, 100, atol=2)
    add_up_to_100 = (near_100 | (gross == 0)).all()
    if (says_percent or add_up_to_100) and not table.currencies:
        table.notes.append("read the weights as percentages")
        return "weight", numbers / 100
    if may_be_money or (table.currencies and len(columns) > 1):
        table.notes.append("read the amounts as money")
        return "value", numbers
    raise _too_large(table, columns, gross.max())


def _too_large(table: Table, columns: Sequence[Column], gross: float) -> InputError:
    advice = "If they are money, add a column 'cash'; if shares, give rows of date, ticker, shares."
    if len(columns) == 1:
        title = table.label(columns[0])
        value, shares = option("value_column", title), option("quantity_column", title)
        advice = "If they are money or numbers of shares, call their column 'value' or 'shares'"
        advice += f", or give {value} or {shares}." if title in table.titles else "."
    return table.error(
        f"the sizes of the weights add up to {gross:,.6g}. Write each as a fraction of the "
        f"capital, such as 0.05, or with a % sign. {advice}"
    )

"""Find the header of a table among its top rows: by its titles, or as the row above the dates."""

from itertools import pairwise

from drnflow import limits
from drnflow.data.readers import names
from drnflow.data.readers.dates import is_compact_date, looks_like_date
from drnflow.data.readers.hints import Hints
from drnflow.data.readers.numbers import is_missing, looks_like_number
from drnflow.data.readers.table import NoTableError, Rows, check_limit
from drnflow.errors import InputError

_LAYOUT = "Give a header, then a row a date (such as 2024-01-31), with commas between the cells."


def row_naming_roles(
    top: Rows, hints: Hints, roles: tuple[str, ...], *, least: int = 2
) -> int | None:
    """The first of the rows that name the most of these roles, if that is `least` or more."""

    def score(cells: list[str]) -> tuple[int, bool]:
        if any(looks_like_date(cell) or is_compact_date(cell) for cell in cells):
            return 0, False
        roles_named = sum(bool(hints.find(role, cells)) for role in roles)
        # A tie goes to a sure word for the ticker, since a caption may say "Name".
        return roles_named, any(names.surely_means(cell, "ticker") for cell in cells)

    scores = [score(cells) for cells in top]
    return scores.index(max(scores)) if scores and max(scores)[0] >= least else None


def header_above_dates(origin: str, top: Rows, hints: Hints) -> tuple[list[int], int]:
    """The rows that name the columns of dated numbers, and the first row of those."""
    if any(_is_header_of_members(cells) for cells in top[:3]):
        raise NoTableError(f"{origin}: it is a list of members, not of prices.")
    found = _first_dated_row(top, hints) or _first_dated_row(top, hints, compact=True)
    if found is None:
        raise _no_dated_row(origin, top, hints)
    start, date_column = found
    above = [row for row in range(start) if any(top[row])]
    if not above:
        raise InputError(f"{origin}: there is no header. Add a first row that names the columns.")

    def beside_date(row: int) -> list[str]:
        return top[row][:date_column] + top[row][date_column + 1 :]

    # Rows under the one that says "Date" belong to the body, where a bad date gets its message.
    for row in reversed(above):
        if names.surely_means(_cell(top[row], date_column), "date") and any(beside_date(row)):
            if len(top[row]) >= len(top[start]) and not any(map(looks_like_date, top[row])):
                above = above[: above.index(row) + 1]
                start = row + 1
            break

    index_name_row = []
    if len(above) > 1 and not any(beside_date(above[-1])):
        index_name_row = [above.pop()]  # pandas names its index in a row of its own
    if len(above) > 1 and top[above[-1]][0].lower() == "currency":
        above.pop()  # Datastream puts a row of currencies under the tickers
    if len(above) > 2 and all(names.best_matches(top[row], "close") for row in above[-2:]):
        del above[-2]  # Bloomberg says both "Last Price" and "PX_LAST"
    check_limit(origin, len(set(top[above[-1]])) - 1, limits.MAX_TICKERS, "tickers")
    has_two_levels = len(above) > 1 and _are_levels(beside_date(above[-2]), beside_date(above[-1]))
    levels = above[-2:] if has_two_levels else above[-1:]
    return levels + index_name_row, start


def _cell(cells: list[str], column: int) -> str:
    """The cell of a column, which is empty where the row is too short."""
    return cells[column] if column < len(cells) else ""


def _is_header_of_members(cells: list[str]) -> bool:
    if len(cells) >= 20:  # a wide table of prices, whose tickers may be RIC, IN or OUT
        return False
    has_spells = names.best_matches(cells, "ticker") and names.best_matches(cells, "joined", "left")
    return bool(has_spells) and not names.best_matches(cells, "date", *names.CLOSES)


def _first_dated_row(top: Rows, hints: Hints, compact: bool = False) -> tuple[int, int] | None:
    """The first row and column of the dates, past any date in a caption or an export's details.

    With `compact`, 20240131 is a date under any header.
    """
    named: set[int] = set()  # the columns that a row above calls dates
    for row, cells in enumerate(top):
        for column, cell in enumerate(cells):
            is_date = looks_like_date(cell, named=column in named)
            if not (is_date or (compact and is_compact_date(cell))):
                continue
            others = cells[:column] + cells[column + 1 :]
            below = next((later for later in top[row + 1 :] if any(later)), [])
            if column not in named and any(names.surely_means(each, "date") for each in below):
                break  # a caption: the header is still to come
            if any(map(looks_like_number, others)):
                return row, column
            # A first day without prices counts if another date follows it.
            date_follows = looks_like_date(_cell(below, column), named=True)
            if row > 0 and others and date_follows and all(map(is_missing, others)):
                return row, column
        named.update(names.best_matches(cells, "date") + hints.chosen("date", cells))
    return None


def _no_dated_row(origin: str, top: Rows, hints: Hints) -> InputError:
    """Prices whose dates cannot be read are refused. Any other file of a folder is set aside."""
    rows = [cells for cells in top if any(cells)]
    for header, below in pairwise(rows):
        if len(header) < 2 or not any(map(looks_like_number, below)):
            continue
        if dates := hints.find("date", header):
            cell = _cell(below, dates[0])
            return InputError(f"{origin}: {cell[:80]!r} is not a date. Write dates as 2024-01-31.")
        may_hold_day_numbers = any(
            looks_like_date(cell, named=True) and not names.means(title, "ticker", *names.FIELDS)
            for title, cell in zip(header, below, strict=False)
        )
        if may_hold_day_numbers or names.best_matches(header, "close"):
            advice = hints.advice("date", header)
            return InputError(f"{origin}: no column is known to hold dates. {advice}")
    problem = "there are no rows with a date and a number" if rows else "it is empty"
    return NoTableError(f"{origin}: {problem}. {_LAYOUT}")


def _are_levels(upper: list[str], lower: list[str]) -> bool:
    """Whether two rows give each column a ticker and a field, or the upper one is a caption."""
    if not any(upper) or any(names.surely_means(name, "ticker") for name in lower):
        return False
    lower_names = [name for name in lower if name]
    lower_repeats = len(set(lower_names)) < len(lower_names)
    upper_is_full = len(upper) >= len(lower_names) and all(upper[: len(lower_names)])
    if lower_names and 3 * len(set(lower_names)) <= 2 * len(lower_names):
        return True  # the lower row alone could not tell the columns apart
    if all(names.means(name, *names.FIELDS) for name in set(upper) if name):
        return lower_repeats or upper_is_full
    one_ticker_above = upper_is_full and len(set(upper)) == 1
    return bool(names.best_matches(lower, *names.CLOSES)) and (lower_repeats or one_ticker_above)

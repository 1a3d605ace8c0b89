"""What the user says about files that the files do not say themselves."""

from dataclasses import dataclass, field
from typing import Literal, TypedDict, get_args

from drnflow.data.markets import Market
from drnflow.data.readers import names
from drnflow.errors import InputError, listed, option

DateOrder = Literal["day", "month"]
DecimalMark = Literal["point", "comma"]


class Options(TypedDict, total=False):
    """The keywords of every reader. The first two serve a file that reads both ways."""

    date_order: DateOrder | None
    decimal: DecimalMark | None
    encoding: str  # of text without a byte-order mark


@dataclass(frozen=True)
class Hints:
    """One set serves all the files of a kind, so a title applies to the files that have it.

    Attributes:
        columns: For each role that an option can name, such as "close", the title that it gave.
        market: Its trading days decide the date of a time stamp in the evening.
        expects_prices: Whether to refuse returns, volumes and percentages.
        used: The roles whose given title some file has had. Reading adds to it, and `check_used`
            looks at it once all the files are read.
    """

    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    encoding: str = "utf-8"
    columns: dict[str, str | None] = field(default_factory=dict)
    market: Market | None = None
    expects_prices: bool = False
    used: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        for name, choices in {"date_order": DateOrder, "decimal": DecimalMark}.items():
            given = getattr(self, name)
            if given not in (None, *get_args(choices)):
                advice = " or ".join(option(name, choice) for choice in get_args(choices))
                raise InputError(f"{option(name, given)} is unknown. Give {advice}.")

    def chosen(self, role: str, titles: list[str]) -> list[int]:
        """The columns that the user chose for `role`. An exact match wins over another case."""
        given = (self.columns.get(role) or "").strip()
        if not given:
            return []
        exact = [col for col, title in enumerate(titles) if title == given]
        any_case = [col for col, title in enumerate(titles) if title.casefold() == given.casefold()]
        return exact or any_case

    def find(self, role: str, titles: list[str]) -> list[int]:
        """The columns that the user chose for `role`, or else those with its most trusted name."""
        return self.chosen(role, titles) or names.best_matches(titles, role)

    def advice(self, role: str, titles: list[str]) -> str:
        """The end of a refusal: the columns found, and how to name the one that has `role`."""
        found = f"The columns are {listed([title for title in titles if title], 20)}."
        header = self.columns.get(role) or role
        advice = f"{found} Give one column for the {role}, and call it {header!r}"
        if role in self.columns:
            advice += f", or name it with {option(f'{role}_column')}"
        return f"{advice}."

    def check_used(self) -> None:
        """Refuse a header that no file had, which is likely to be misspelt."""
        for role, header in self.columns.items():
            if header and role not in self.used:
                raise InputError(
                    f"No price file has a column of {role}s called {header!r}. Correct "
                    f"{option(f'{role}_column')}, or drop it with {option(f'{role}_column', '')}."
                )

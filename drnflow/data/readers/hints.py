"""What the user says about files that the files do not say themselves."""

from dataclasses import dataclass, field
from typing import Literal, TypedDict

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
    """One set serves all the files of a kind, so a header applies to the files that have it.

    `columns` has each role, such as "close", that an option can name, with the header given.
    `used` gathers the roles whose header some file has had.
    """

    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    encoding: str = "utf-8"
    columns: dict[str, str | None] = field(default_factory=dict)
    market: Market | None = None
    expects_prices: bool = False  # so that returns, volumes and percentages are refused
    used: set[str] = field(default_factory=set)

    def named(self, role: str, titles: list[str]) -> list[int]:
        """The positions of the header given for `role`. Letter case matters only among twins."""
        if not (header := (self.columns.get(role) or "").strip()):
            return []
        exact = [at for at, title in enumerate(titles) if title == header]
        return exact or [at for at, t in enumerate(titles) if t.casefold() == header.casefold()]

    def find(self, role: str, titles: list[str]) -> list[int]:
        """The positions of the header given for `role`, or else of its most trusted name."""
        return self.named(role, titles) or names.best(titles, role)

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

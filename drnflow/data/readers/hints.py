"""What the user says about price files that the files do not say themselves."""

import shlex
from dataclasses import dataclass, field

from drnflow.data.markets import Market
from drnflow.data.readers.dates import DateOrder
from drnflow.data.readers.names import listed
from drnflow.data.readers.numbers import DecimalMark
from drnflow.errors import InputError


@dataclass(frozen=True)
class Hints:
    """One set serves all the files of a run, so a header applies to the files that have it.

    `columns` gives the header, if any, of the roles "date", "ticker" and "close". `used` gathers
    the roles whose header some file has had.
    """

    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    columns: dict[str, str | None] = field(default_factory=dict)
    encoding: str = "utf-8"
    market: Market | None = None
    expects_prices: bool = True  # if not, any numbers will do
    used: set[str] = field(default_factory=set)

    def named(self, role: str, titles: list[str]) -> list[int]:
        """The positions of the header given for `role`. Letter case matters only among twins."""
        if not (header := (self.columns.get(role) or "").strip()):
            return []
        exact = [at for at, title in enumerate(titles) if title == header]
        return exact or [at for at, t in enumerate(titles) if t.casefold() == header.casefold()]

    def advice(self, role: str, titles: list[str], likeliest: int | None) -> str:
        """The end of a refusal: the columns found, and how to name the one that has `role`."""
        title, given = "" if likeliest is None else titles[likeliest], self.columns.get(role)
        found = f"The columns are {listed([each for each in titles if each], 20)}."
        if not title or titles.count(title) > 1:
            return f"{found} Give one column of {role}s, and call it {given or role!r}."
        option = f"--{role}-column{'=' if title[0] == '-' else ' '}{shlex.quote(title)}"
        advice = f"{found} If {title!r} holds the {role}s, add {option}"
        return f"{advice}, or rename it {given!r} if other files need that." if given else advice

    def check_used(self) -> None:
        """Refuse a header that no file had, which is likely to be misspelt."""
        for role, header in self.columns.items():
            if header and role not in self.used:
                raise InputError(
                    f"No price file has a column of {role}s called {header!r}. Correct "
                    f"--{role}-column, or drop it with --{role}-column ''."
                )

"""What people call their columns: looking a title up in words.toml."""

import re
import tomllib
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files


def _without_accents(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.casefold())
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", letters))


_WORDS = tomllib.loads(files(__package__).joinpath("words.toml").read_text(encoding="utf-8"))
CLOSES = ("close", "vague_close")
FIELDS = (*CLOSES, "other_field")  # any of a stock's series

_TICKER = re.compile(r"[A-Z]{1,5}|[A-Z]*[\d.^=&/-][A-Z\d.^=&/-]*|.+ (Equity|Index)")
_UNNAMED = re.compile(r"|Unnamed: \d+|index|#")
# What a title is compared without: "4. " before it, a unit in brackets after it, and punctuation.
_DECORATION = re.compile(r"^\d\. |\((?!adj).*\)$|[\W_]")


@lru_cache(maxsize=100_000)
def rank(name: str, *kinds: str) -> int | None:
    """Which entry of these kinds in words.toml a name fits, where 0 is the most trusted.

    >>> [rank(name, "close") for name in ("Adj Close", "PX_LAST", "Volume")]
    [0, 1, None]
    """
    bare = _bare(name)
    for number, entry in enumerate(_entries(kinds)):
        if entry.fullmatch(bare):
            return number
    return None


@lru_cache(maxsize=50_000)
def _bare(name: str) -> str:
    return _DECORATION.sub("", name.lower() if name.isascii() else _without_accents(name))


@cache
def _entries(kinds: tuple[str, ...]) -> list[re.Pattern[str]]:
    """A pattern for each entry of these kinds, in order of trust."""
    entries = [_without_accents(entry) for kind in kinds for entry in _WORDS[kind]]
    return [re.compile("|".join(entry.split())) for entry in entries]


def means(name: str, *kinds: str) -> bool:
    """Whether a name fits any entry of these kinds."""
    return rank(name, *kinds) is not None


def surely_means(name: str, kind: str) -> bool:
    """Whether a name fits the most trusted entry of this kind."""
    return rank(name, kind) == 0


def best_matches(names: list[str], *kinds: str) -> list[int]:
    """The positions of the names that fit the most trusted entry that any of them fits."""
    ranks = {name: rank(name, *kinds) for name in set(names)}
    top = min((found for found in ranks.values() if found is not None), default=-1)
    return [position for position, name in enumerate(names) if ranks[name] == top]


def ranked(columns: list[int], titles: list[str], *kinds: str) -> list[int]:
    """Those of the columns whose titles fit, from the most trusted to the least."""
    ranks = {col: found for col in columns if (found := rank(titles[col], *kinds)) is not None}
    return sorted(ranks, key=ranks.__getitem__)


def is_surely_other_field(name: str) -> bool:
    """Whether a name is surely neither a close nor a ticker, as Volume is and HIGH is not."""
    return surely_means(name, "other_field") and not is_short_symbol(name)


def is_short_symbol(name: str) -> bool:
    """Whether a header looks like a ticker, whatever else it may mean: PX, HIGH, SYM."""
    return bool(re.fullmatch("[A-Z]{1,4}", name))


def looks_like_ticker(name: str) -> bool:
    """Whether a header is more like AAPL, BP.L, 7203 or BP/ LN Equity than like a word."""
    return bool(_TICKER.fullmatch(name)) and name not in ("H", "L")


def is_unnamed(name: str) -> bool:
    """Whether a header is empty, or is what a program writes for an empty one."""
    return bool(_UNNAMED.fullmatch(name))

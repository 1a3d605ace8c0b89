"""The built-in models. Each is named by import path, and imported only by a run that uses it."""

from collections.abc import Collection
from typing import NamedTuple

_SIMPLE = {
    "persistence": "drnflow.models.baselines.naive:Persistence",
    "trailing": "drnflow.models.baselines.naive:Trailing",
}
_PAPER = {"drn": "drnflow.models.drn:PaperDRN"}
_RIVALS = {
    "mlp": "drnflow.models.rivals.mlp:MLP",
    "3be": "drnflow.models.rivals.triple_basis:TripleBasis",
    "lse": "drnflow.models.rivals.linear_smoother:LinearSmoother",
    "edd": "drnflow.models.rivals.edd:EDD",
    "wasserstein_ar": "drnflow.models.rivals.wasserstein_ar:WassersteinAR",
}


class Catalogue(NamedTuple):
    """The models of one kind of forecast."""

    paths: dict[str, str]  # in the order that tables list them
    baselines: tuple[str, ...]  # which always run
    defaults: tuple[str, ...]
    leaders: tuple[str, ...]  # a run leads with the first of these that it has

    def ordered(self, names: Collection[str]) -> list[str]:
        """The built-in models first, and then the others by name."""
        return [name for name in self.paths if name in names] + sorted({*names} - {*self.paths})

    def headline(self, names: Collection[str]) -> str:
        others = (name for name in self.paths if name not in self.baselines)
        order = (*self.leaders, *others, *self.baselines, *sorted(names))
        return next(name for name in order if name in names)


ONE_DAY = Catalogue(
    _SIMPLE
    | _PAPER
    | {
        "carry": "drnflow.models.carry:Carry",
        "drn_carry": "drnflow.models.drn_carry:CarryDRN",
        "ensemble": "drnflow.models.ensemble:Ensemble",
    }
    | _RIVALS,
    baselines=("persistence", "trailing"),
    defaults=("persistence", "trailing", "drn", "carry", "drn_carry", "ensemble"),
    leaders=("ensemble", "drn_carry", "carry"),
)
CUMULATIVE = Catalogue(
    _SIMPLE
    | {
        "ewma": "drnflow.models.baselines.ewma:EWMA",
        "garch": "drnflow.models.baselines.garch:GARCH",
    }
    | _PAPER
    | {
        "pooled": "drnflow.models.stocks:Pooled",
        "drn_volatility": "drnflow.models.stocks:VolatilityDRN",
        "ensemble": "drnflow.models.stocks:StockEnsemble",
    }
    | _RIVALS,
    baselines=("persistence", "trailing", "ewma"),
    defaults=("persistence", "trailing", "ewma", "drn", "pooled", "drn_volatility", "ensemble"),
    leaders=("ensemble", "pooled", "drn_volatility", "garch", "ewma"),  # each forecasts stocks
)
HISTORICAL = "historical"  # the portfolios' baseline, historical simulation
EQUAL = "equal"  # the portfolio that is always there
MODEL_NAMES = tuple(ONE_DAY.paths | CUMULATIVE.paths)


def catalogue(cumulative: bool) -> Catalogue:
    return CUMULATIVE if cumulative else ONE_DAY

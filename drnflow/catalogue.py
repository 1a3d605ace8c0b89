"""The built-in models. Each is named by import path, and imported only by a run that uses it."""

MODELS = {
    "persistence": "drnflow.models.baselines.persistence:Persistence",
    "trailing": "drnflow.models.baselines.trailing:Trailing",
    "drn": "drnflow.models.drn:PaperDRN",
    "carry": "drnflow.models.stocks.carry:Carry",
    "drn_carry": "drnflow.models.stocks.drn_carry:CarryDRN",
    "ensemble": "drnflow.models.ensemble:Ensemble",
    "mlp": "drnflow.models.rivals.mlp:MLP",
    "3be": "drnflow.models.rivals.triple_basis:TripleBasis",
    "lse": "drnflow.models.rivals.linear_smoother:LinearSmoother",
    "edd": "drnflow.models.rivals.edd:EDD",
    "wasserstein_ar": "drnflow.models.rivals.wasserstein_ar:WassersteinAR",
}

BASELINES = ("persistence", "trailing")
DEFAULT_MODELS = (*BASELINES, "drn", "carry", "drn_carry", "ensemble")
# A run leads with the first of these that it has.
HEADLINE_ORDER = (
    "ensemble",
    "drn_carry",
    "carry",
    *(name for name in MODELS if name not in BASELINES),
    *BASELINES,
)

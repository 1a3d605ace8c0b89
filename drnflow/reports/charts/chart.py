"""A chart as plain data, with nothing of how it is drawn."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from numpy.typing import ArrayLike

from drnflow.catalogue import MODEL_NAMES, catalogue
from drnflow.reports.view import View

# The page's style sheet has each of these names too, for light and for dark.
PALETTE = ("blue", "orange", "green", "purple", "gold", "sky", "brown", "violet")


@dataclass(frozen=True)
class Series:
    """A line, dots, or a band from `y` up to `top`. NaN leaves a gap."""

    shape: Literal["line", "dashes", "dots", "band"]
    x: ArrayLike
    y: ArrayLike
    label: str = ""
    colour: str = "blue"  # from PALETTE, or "ink", "grey" or "red"
    width: float = 1.3  # of a line or a dot, in points
    opacity: float = 1.0
    top: ArrayLike | None = None
    marked: bool = False  # a line whose points are shown too


@dataclass(frozen=True)
class Axis:
    label: str = ""
    unit: Literal["number", "percent", "date"] = "number"
    ticks: list[float] | None = None
    logarithmic: bool = False  # beyond -1 and 1
    rule: float | None = None  # where a line marks the value that is due


@dataclass(frozen=True)
class Chart:
    title: str
    subject: str
    quantity: str  # the market and its returns, so that no chart is shown without them
    x: Axis
    y: Axis
    series: list[Series] = field(default_factory=list)
    caption: str = ""  # how to read it, for the page
    wide: bool = False


def by_prominence(view: View) -> list[str]:
    """The headline model, the rest of the default set, the user's own, and then the rivals."""
    defaults = catalogue(view.manifest.cumulative).defaults
    return sorted(
        view.run.models,
        key=lambda name: (
            name != view.headline,
            name not in defaults,
            name in MODEL_NAMES and name not in defaults,
        ),
    )


def compared_models(view: View) -> list[str]:
    """As many as have a colour of their own."""
    shown = by_prominence(view)[: len(PALETTE)]
    return [name for name in view.run.models if name in shown]


def model_style(view: View, model: str) -> Mapping[str, Any]:
    """A model looks the same in every chart of a run, and the headline model stands out."""
    colour = PALETTE[by_prominence(view).index(model) % len(PALETTE)]
    return {"colour": colour, "width": 2.2 if model == view.headline else 1.3}


def tick_label(value: float, unit: str) -> str:
    text = f"{round(100 * value, 8) + 0:g}%" if unit == "percent" else f"{round(value, 10) + 0:,g}"
    return text.replace("-", "\N{MINUS SIGN}")

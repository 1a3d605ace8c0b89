"""The look that every chart shares."""

from __future__ import annotations

import re
import textwrap
from typing import TYPE_CHECKING, Any

from drnflow.catalogue import MODEL_NAMES, catalogue
from drnflow.errors import InputError
from drnflow.reports.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

BLUE, INK, GREY, ORANGE = "#0b62b0", "#1c2430", "#7c8591", "#d55e00"
_COLOURS = (BLUE, ORANGE, "#009e73", "#b04fa0", "#c99700", "#56b4e9", "#7a4b2a", "#6a5acd")
MOST_LINES = len(_COLOURS)
_MARKERS = "os^DvPX"
_CHARACTERS_AN_INCH = 13.5
_UNLABELLED = re.compile(r"_child\d+|_nolegend_|")


def start_chart(results: Results, ax: Axes | None, title: str, subject: str) -> Axes:
    """The title's last line says what the figures are of, so that no chart is shown without it."""
    from matplotlib.axes import Axes

    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(7.5, 4.5), layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise InputError(
            f"The first argument is the matplotlib axes to draw on, not {ax!r:.60}. "
            "Give the others by name, as in model='drn'."
        )
    width, lines = characters_across(ax), []
    for halves in ([f"{title}:", subject], [f"{results.target},", results.manifest.quantity]):
        lines += [whole] if len(whole := " ".join(halves)) <= width else halves
    wrapped = [textwrap.fill(line, width) for line in lines]
    ax.set_title("\n".join(wrapped), loc="left", y=1, fontsize=10, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color=GREY, alpha=0.2, linewidth=0.6)
    ax.set_axisbelow(True)
    ax.tick_params(labelsize=9)
    ax.locator_params(nbins=7, steps=[1, 2, 5, 10])
    for axis in (ax.xaxis, ax.yaxis):
        axis.label.set_fontsize(9)
    return ax


def inches_across(ax: Axes) -> float:
    return ax.bbox.width / ax.figure.dpi


def characters_across(ax: Axes) -> int:
    return max(24, int(_CHARACTERS_AN_INCH * inches_across(ax)))


def series_style(position: int) -> dict[str, Any]:
    """Markers differ as well as colours, for print and for colour-blind readers."""
    return {
        "color": _COLOURS[position % len(_COLOURS)],
        "marker": _MARKERS[position % len(_MARKERS)],
        "markersize": 4,
        "linewidth": 1.3,
    }


def by_prominence(results: Results) -> list[str]:
    """The headline model, the rest of the default set, the user's own, and then the rivals."""
    defaults = catalogue(results.manifest.cumulative).defaults
    return sorted(
        results.models,
        key=lambda name: (
            name != results.headline_model,
            name not in defaults,
            name in MODEL_NAMES and name not in defaults,
        ),
    )


def model_style(results: Results, model: str) -> dict[str, Any]:
    """A model looks the same in every chart of a run, and the headline model stands out."""
    emphasis = {"linewidth": 2.2, "zorder": 3} if model == results.headline_model else {}
    return series_style(by_prominence(results).index(model)) | emphasis


def shortened(label: str) -> str:
    return label if len(label) <= 32 else f"{label[:15]}…{label[-16:]}"


def add_legend(ax: Axes) -> None:
    """Below the axes, where it hides nothing."""
    from matplotlib.transforms import offset_copy

    # Listed by hand, because matplotlib would leave out a name that starts with an underscore.
    drawn = [*ax.collections, *ax.patches, *ax.lines]
    handles = [each for each in drawn if not _UNLABELLED.fullmatch(str(each.get_label()))]
    labels = [shortened(str(each.get_label())) for each in handles]
    columns = max(1, characters_across(ax) * 6 // 5 // (max(map(len, labels)) + 6))
    drop = 34 if ax.get_xlabel() else 22
    legend = ax.legend(
        handles,
        labels,
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=offset_copy(ax.transAxes, ax.get_figure(root=True), y=-drop, units="points"),
        ncols=columns,
        frameon=False,
        fontsize=9,
        borderpad=0.3,
        borderaxespad=0,
        columnspacing=1.2,
        handlelength=1.6,
        handletextpad=0.5,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def in_percent(axis: Axis) -> None:
    axis.set_major_formatter(
        lambda value, _: f"{round(100 * value, 8) + 0:g}%".replace("-", "\N{MINUS SIGN}")
    )


def in_dates(ax: Axes) -> None:
    from matplotlib import dates

    first, last = ax.get_xlim()
    if last - first < 8:  # or the ticks would fall on hours
        ax.set_xlim((first + last) / 2 - 4, (first + last) / 2 + 4)
    locator = dates.AutoDateLocator(minticks=3, maxticks=max(5, characters_across(ax) // 8))
    ax.xaxis.set_major_locator(locator)
    formats = ["%Y", "%b %Y", "%d %b"] + ["%d %b"] * 3
    formatter = dates.ConciseDateFormatter(
        locator, formats=formats, zero_formats=formats, show_offset=False
    )
    ax.xaxis.set_major_formatter(formatter)
    if last - first < 125:  # the ticks may be days, which name no year
        years = " to ".join(sorted({f"{dates.num2date(day):%Y}" for day in (first, last)}))
        ax.set_xlabel(", ".join(filter(None, [ax.get_xlabel(), years])))

"""The figure of an organization's official and affiliate profiles."""

import textwrap

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sociolab import display
from sociolab.export import escape_control_characters
from sociolab.linking.profiles import FUNCTION, OFFICIAL, PRODUCT, REGION, UNKNOWN, UNRELATED

_BRANCH_COLOURS = {
    OFFICIAL: display.BLUE,
    REGION: display.GREEN,
    PRODUCT: display.ORANGE,
    FUNCTION: display.PINK,
    UNKNOWN: display.GREY,
}


def family(classified: pd.DataFrame, max_per_branch: int = 12) -> Figure:
    """Draw one organization's official and affiliate profiles as a tree, with a branch for each kind.

    Parameters
    ----------
    classified : DataFrame
        The rows of one organization from `ProfileLinker.classify`.
    max_per_branch : int, default=12
        The maximum number of profiles on a branch. The most probable ones are shown.

    Returns
    -------
    Figure
    """
    if classified["organization"].nunique() != 1:
        raise ValueError("`classified` must hold the rows of exactly one organization.")
    linked = classified[classified["predicted"] != UNRELATED].sort_values("probability", ascending=False)
    branches = linked["kind"].where(linked["kind"] != "", OFFICIAL)
    figure = Figure()
    axes = figure.subplots()
    height = 0.0  # In lines of text, from the top.
    branch_ys = []
    for branch, colour in _BRANCH_COLOURS.items():
        leaves = _format_leaves(linked[branches == branch], max_per_branch)
        if not leaves:
            continue
        branch_y = height + (len(leaves) - 1) / 2
        branch_ys.append(branch_y)
        for offset, leaf in enumerate(leaves):
            _draw_edge(axes, (0.38, branch_y), (0.52, height + offset), colour)
            axes.text(0.53, height + offset, display.escape_mathtext(leaf), va="center")
        _draw_node(axes, (0.34, branch_y), branch, colour)
        height += len(leaves) + 0.6

    root_y = height / 2 - 0.8
    for branch_y in branch_ys:
        _draw_edge(axes, (0.1, root_y), (0.34, branch_y), display.GREY)
    organization = textwrap.fill(_truncate_text(classified["organization"].iloc[0], 60), width=18)
    _draw_node(axes, (0.08, root_y), organization, display.BLACK, weight="bold")
    axes.set(xlim=(-0.03, 1.15), ylim=(max(height, 1) - 0.6, -1.2))
    axes.set_axis_off()
    figure.set_size_inches(10, 1.2 + 0.25 * height)
    return figure


def _format_leaves(rows: pd.DataFrame, max_count: int) -> list[str]:
    leaves = []
    for row in rows.head(max_count).itertuples():
        handle = f"@{_truncate_text(row.handle, 30)}  " if row.handle else ""
        leaves.append(f"{_truncate_text(row.display_name, 40)}  {handle}{row.probability:.2f}")
    if len(rows) > max_count:
        leaves.append(f"and {len(rows) - max_count} more")
    return leaves


def _draw_edge(axes: Axes, start: tuple[float, float], end: tuple[float, float], colour: str) -> None:
    axes.step([start[0], end[0]], [start[1], end[1]], where="mid", color=colour, linewidth=1)


def _draw_node(
    axes: Axes, position: tuple[float, float], text: str, colour: str, weight: str = "normal"
) -> None:
    box = {"boxstyle": "round,pad=0.4", "facecolor": "white", "edgecolor": colour}
    axes.text(*position, display.escape_mathtext(text), bbox=box, ha="center", va="center", weight=weight)


def _truncate_text(text: object, max_length: int) -> str:
    escaped = escape_control_characters(text)
    return escaped if len(escaped) <= max_length else f"{escaped[: max_length - 1]}…"

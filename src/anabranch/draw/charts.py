"""Charts of plain arrays. Figures are made without pyplot, so no global state changes."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Series = tuple[Float[np.ndarray, " n"], Float[np.ndarray, " n"]]
Groups = Mapping[str, Sequence[Series]]
LEARNED, TARGET = "#1f6fb2", "#e08a1e"


def _figure(width: float = 4.4, height: float = 3.1) -> Figure:
    return Figure((width, height), layout="constrained")


def _axes(figure: Figure, *place: int, **labels: str) -> Axes:
    axes = figure.add_subplot(*place, **labels)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def curves(groups: Groups, x: str, y: str, log: bool = False) -> Figure:
    """For each group, the median of its series and a band from the least to the greatest."""
    figure = _figure()
    _draw_curves(_axes(figure, xlabel=x, title=y, yscale="log" if log else "linear"), groups)
    return figure


def panels(contents: Sequence[tuple[str, str, Groups]], x: str) -> Figure:
    """Curves side by side; each panel has a title, the name of its metric, and its groups."""
    columns = min(len(contents), 3 if len(contents) != 4 else 2)
    rows = -(-len(contents) // columns)
    figure = _figure(4.4 * columns, 3.1 * rows)
    for i, (title, y, groups) in enumerate(contents, 1):
        _draw_curves(_axes(figure, rows, columns, i, title=title, xlabel=x, ylabel=y), groups)
    return figure


def series(lines: Sequence[Mapping[str, Any]], x: str, y: str) -> Series:
    known = [line for line in lines if line.get(y) is not None]
    return np.array([line[x] for line in known]), np.array([line[y] for line in known])


def _draw_curves(axes: Axes, groups: Groups) -> None:
    lines = {}
    for i, (name, series) in enumerate(groups.items()):
        if not (series := [(xs, ys) for xs, ys in series if len(xs)]):
            continue
        grid = np.unique(np.concatenate([xs for xs, _ in series]))
        # A series counts only over its own range.
        values = np.array([np.interp(grid, xs, ys, np.nan, np.nan) for xs, ys in series])
        marker = "o" if len(grid) < 4 else ""
        (lines[name],) = axes.plot(grid, np.nanmedian(values, axis=0), f"C{i}", marker=marker)
        if len(series) > 1:
            band = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
            axes.fill_between(grid, *band, color=f"C{i}", alpha=0.2, linewidth=0)
    if len(groups) > 1:
        legend = axes.legend(lines.values(), lines.keys(), frameon=False, fontsize=8)
        for text in legend.get_texts():
            text.set_parse_math(False)
    axes.grid(alpha=0.25)
    axes.locator_params(axis="x", nbins=5)


def agreement(target: Float[np.ndarray, " n"], learned: Float[np.ndarray, " n"], x: str) -> Figure:
    """A perfect sampler puts every object on the diagonal."""
    figure = _figure()
    axes = _axes(figure, xlabel=x, ylabel="log P, learned", title="Objects")
    shown = np.isfinite(target) & np.isfinite(learned)
    axes.scatter(target[shown], learned[shown], 9, LEARNED, alpha=0.45, linewidths=0)
    if shown.any():
        axes.axline((target[shown].max(),) * 2, slope=1, color=TARGET, linewidth=1)
    return figure


def mass_by_reward(log_rewards: np.ndarray, target: np.ndarray, learned: np.ndarray) -> Figure:
    figure = _figure()
    axes = _axes(figure, xlabel="log-reward", ylabel="probability", title="Mass by reward")
    # Objects with next to no mass under either side share the lowest bar.
    matters = np.isfinite(log_rewards) & (np.maximum(target, learned) > 1e-4 * target.max())
    values = np.maximum(log_rewards, log_rewards[matters].min())
    bars: Any = {
        "weights": [target, learned],
        "color": [TARGET, LEARNED],
        "label": ["target", "learned"],
    }
    axes.hist([values, values], bins=16, **bars)
    axes.legend(frameon=False)
    return figure


def heat_maps(masses: Mapping[str, Float[np.ndarray, "x y"]]) -> Figure:
    figure, top = _figure(2.9 * len(masses)), max(mass.max() for mass in masses.values())
    for axes, (title, mass) in zip(figure.subplots(1, len(masses)), masses.items(), strict=True):
        axes.imshow(mass.T, origin="lower", vmin=0, vmax=top)
        axes.set(title=title, xlabel="entry 0", ylabel="entry 1")
        axes.locator_params(integer=True)
    return figure


def as_svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with mpl.rc_context({"svg.hashsalt": "anabranch"}):
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()

"""A drawing of a posterior over graphs."""

import textwrap
from typing import Any

import networkx as nx
import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure

from anabranch.draw.charts import LEARNED
from anabranch.draw.dags import layout


def posterior_drawing(graph: nx.DiGraph, chances: Float[np.ndarray, "nodes nodes"]) -> Figure:
    """One graph, whose likelier edges are darker, beside every edge's chance."""
    places = layout(graph)
    depth, breadth = np.ptp(list(places.values()), axis=0) + 1
    side, width = 2.6 + 0.2 * len(graph), max(1.5 * breadth, 3.5)
    figure = Figure((width + side + 0.8, max(0.85 * depth, side)), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[width, side])
    plain: Any = {"fontsize": 8, "parse_math": False}
    boxes = {}
    for name, (down, across) in places.items():
        label = textwrap.fill(name, 20, max_lines=3, placeholder="…")
        boxes[name] = left.text(
            across,
            -down,
            label + "\n(any of)" * (graph.nodes[name].get("gate") == "or"),
            ha="center",
            va="center",
            bbox={"boxstyle": "round,pad=0.4", "facecolor": "white", "edgecolor": LEARNED},
            **plain,
        )
    for a, b, edge in graph.edges(data=True):
        arrow = {
            "arrowstyle": "-|>",
            "color": LEARNED,
            "alpha": 0.25 + 0.75 * edge["probability"],
            "linestyle": "--" if edge.get("kind") == "habit" else "-",
            # An edge that skips a layer bends, to pass the boxes between.
            "connectionstyle": f"arc3,rad={0.2 * (places[b][0] - places[a][0] > 1)}",
            "patchA": boxes[a].get_bbox_patch(),
            "patchB": boxes[b].get_bbox_patch(),
        }
        ends = boxes[b].get_position(), boxes[a].get_position()
        left.annotate("", *ends, arrowprops=arrow, zorder=4)
    left.set(xlim=(-breadth / 2, breadth / 2), ylim=(0.5 - depth, 0.5), title="Best graph")
    left.set_axis_off()
    image = right.imshow(chances, vmin=0, vmax=1, cmap="Blues")
    labels = [name if len(name) <= 22 else name[:21] + "…" for name in graph]
    right.set_xticks(range(len(graph)), labels, rotation=90, **plain)
    right.set_yticks(range(len(graph)), labels, **plain)
    right.set_title("Edge probability, from row to column", fontsize=10)
    figure.colorbar(image, ax=right, shrink=min(0.6, 0.6 * side / (0.85 * depth)))
    return figure


def picture_drawing(pair: np.ndarray) -> Figure:
    """Two images side by side."""
    figure = Figure((3, 1.8), layout="constrained")
    for axes, image in zip(figure.subplots(1, 2), pair, strict=True):
        axes.imshow(image if image.shape[-1] == 3 else image.mean(axis=-1), interpolation="nearest")
        axes.set_axis_off()
    return figure

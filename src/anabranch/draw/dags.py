"""A drawing of flow on a DAG."""

from typing import Any

import networkx as nx
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from anabranch.draw.charts import LEARNED, TARGET

MAX_LABEL = 14


def heaviest(dag: nx.MultiDiGraph, count: int) -> nx.MultiDiGraph:
    """The nodes on the paths of greatest flow, grown from the first node so that they connect."""
    kept: set[int] = set()
    frontier = {next(iter(dag)): 0.0}
    while frontier and len(kept) < count:
        node = max(frontier, key=frontier.__getitem__)
        kept.add(node)
        frontier |= {child: dag.nodes[child]["log_flow"] for child in dag[node]}
        frontier = {other: flow for other, flow in frontier.items() if other not in kept}
    return dag.subgraph(kept)


def layout(dag: nx.DiGraph) -> dict[Any, tuple[float, float]]:
    """Each node's depth, and its place across its layer."""
    places: dict[Any, tuple[float, float]] = {}
    for depth, layer in enumerate(nx.topological_generations(dag)):
        # Sorting by the parents' mean place removes most crossings.
        layer.sort(key=lambda node: np.mean([places[p][1] for p in dag.pred[node]] or [0]))
        places |= {node: (depth, i - (len(layer) - 1) / 2) for i, node in enumerate(layer)}
    return places


def flow_drawing(dag: nx.MultiDiGraph, most: int = 60) -> Figure:
    """Left to right. An edge's width is its flow; a node turns orange as flow stops there."""
    dag = heaviest(dag, most)
    places = layout(dag)
    depth, tallest = np.ptp(list(places.values()), axis=0) + 1
    figure = Figure((11, np.clip(0.42 * tallest + 0.6, 2.5, 14)), layout="constrained")
    axes = figure.add_subplot()
    top = max(max(dag.nodes[node]["log_flow"] for node in dag), -1e30)
    edges: list[Any] = list(dag.edges(data="log_flow"))
    widths = [0.3 + 7 * np.exp((flow - top) / 2) for *_, flow in edges]
    segments = [(places[parent], places[child]) for parent, child, _ in edges]
    axes.add_collection(LineCollection(segments, linewidths=widths, color=LEARNED, alpha=0.35))
    for node, data in dag.nodes(data=True):
        stops = np.exp(data["log_stop_flow"] - max(data["log_flow"], -1e30))
        axes.plot(*places[node], "o", color=LEARNED, markersize=6)
        axes.plot(*places[node], "o", color=TARGET, markersize=6, alpha=float(np.clip(stops, 0, 1)))
        if depth <= 16:
            label = data["label"].replace(", ", ",")
            label = label if len(label) <= MAX_LABEL else label[: MAX_LABEL - 1] + "…"
            style: Any = {"ha": "center", "fontsize": 7, "parse_math": False}
            axes.annotate(label, places[node], (0, 6), textcoords="offset points", **style)
    axes.margins(0.05, 0.1)
    axes.set_axis_off()
    return figure

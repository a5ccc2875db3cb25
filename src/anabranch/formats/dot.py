"""Graphviz files."""

from typing import Any


def _quoted(text: str) -> str:
    """Graphviz reads backslashes and HTML entities even inside quotes."""
    for special, plain in {"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n", "\r": ""}.items():
        text = text.replace(special, plain)
    return f'"{text}"'


def as_dot(graph: Any) -> str:
    """Of a NetworkX graph whose edges have a `probability`."""
    number = {name: i for i, name in enumerate(graph)}
    nodes = [
        f"  n{number[name]} [label={_quoted(name + ' (any)' * (gate == 'or'))}];"
        for name, gate in graph.nodes(data="gate")
    ]
    edges = [
        f'  n{number[a]} -> n{number[b]} [label="{edge["probability"]:.2f}"'
        + ", style=dashed" * (edge.get("kind") == "habit")
        + "];"
        for a, b, edge in graph.edges(data=True)
    ]
    return "\n".join(["digraph {", "  node [shape=box, style=rounded];", *nodes, *edges, "}\n"])

"""From any environment to its graph."""

from typing import Any

from anabranch.envs.conditional import Conditional
from anabranch.errors import require
from anabranch.graphs.base import Graph
from anabranch.graphs.compiled import CompiledGraph
from anabranch.graphs.conditioned import ConditionedGraph
from anabranch.graphs.python import PythonGraph


def as_graph(env: Any) -> Graph:
    if isinstance(env, CompiledGraph | PythonGraph):
        return env
    if isinstance(env, Conditional):
        return ConditionedGraph(as_graph(env.env), env, env.listed.words)
    require(not isinstance(env, type), f"{env!r} is a class; pass an instance of it")
    require(
        hasattr(env, "legal") or hasattr(env, "actions"),
        f"{env!r} is not an environment: it needs `actions` (plain Python) or `legal` (JAX)",
    )
    return CompiledGraph(env) if hasattr(env, "legal") else PythonGraph(env)

"""Schemas: posteriors over graphs of sub-goals."""

from pathlib import Path
from typing import Any

from anabranch.schemas.acting.agent import Agent
from anabranch.schemas.acting.solving import solve
from anabranch.schemas.acting.storage import AGENT_FILE
from anabranch.schemas.dependency import dependency_graph
from anabranch.schemas.learning import SAMPLE, learn
from anabranch.schemas.probing import probes
from anabranch.schemas.schema import Schema


def load(folder: str | Path) -> Any:
    """The agent of a `solve` run, whose `schema` is its schema; or a saved schema."""
    return (Agent if Path(folder, AGENT_FILE).exists() else Schema).load(folder)


__all__ = ["SAMPLE", "Agent", "Schema", "dependency_graph", "learn", "load", "probes", "solve"]

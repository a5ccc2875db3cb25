"""Schemas: posteriors over graphs of sub-goals."""

from anabranch.schemas.dependency import dependency_graph
from anabranch.schemas.learning import SAMPLE, learn
from anabranch.schemas.probing import probes
from anabranch.schemas.schema import Schema

load = Schema.load

__all__ = ["SAMPLE", "Schema", "dependency_graph", "learn", "load", "probes"]

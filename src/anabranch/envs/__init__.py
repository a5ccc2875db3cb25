"""The environment protocols, the built-in spaces and the kinds of reward."""

from anabranch.envs.conditional import Conditional
from anabranch.envs.dags import DAGs
from anabranch.envs.factor_graph import FactorGraph
from anabranch.envs.generators import chain, factor_graphs1, permuted_chain
from anabranch.envs.hypergrid import Hypergrid
from anabranch.envs.ising import Ising
from anabranch.envs.protocol import Environment, PythonEnvironment
from anabranch.envs.rewards import JaxReward, PythonReward, TableReward
from anabranch.envs.sequences import Mutants, Sequences
from anabranch.envs.sets import Sets

__all__ = [
    "Conditional",
    "DAGs",
    "Environment",
    "FactorGraph",
    "Hypergrid",
    "Ising",
    "JaxReward",
    "Mutants",
    "PythonEnvironment",
    "PythonReward",
    "Sequences",
    "Sets",
    "TableReward",
    "chain",
    "factor_graphs1",
    "permuted_chain",
]

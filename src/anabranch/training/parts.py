"""From options to the objective, the policy and the sources of a run."""

import inspect
import math
from functools import partial
from typing import Any

import equinox as eqx
import jax

from anabranch import objectives
from anabranch.errors import InputError, require
from anabranch.formats.code import describe_failure, load_named, names_code
from anabranch.graphs.base import Graph
from anabranch.graphs.python import PythonGraph
from anabranch.graphs.scorer import Scorer
from anabranch.policies import MLP, GraphNetwork, Transformer
from anabranch.policies.model import Model
from anabranch.policies.network import Network, as_network, is_torch, language_model, seeded
from anabranch.sampling.expand import Expander
from anabranch.sampling.guided import SearchGuided
from anabranch.sampling.replay import Replay
from anabranch.sampling.sources import OnPolicy, Source, Thompson
from anabranch.sampling.variants import Variants

POLICIES = {"mlp": MLP, "transformer": Transformer, "graph": GraphNetwork}


def _named(option: str, value: Any, known: dict[str, Any]) -> Any:
    if not isinstance(value, str):
        return value
    if names_code(value):
        return load_named(value)
    require(
        value in known, f"{option} is one of {', '.join([*known, 'file.py:name'])}, not {value!r}"
    )
    return known[value]


def build_objective(config: Any) -> tuple[objectives.Objective, set[str]]:
    """The objective, and the fields that it reads."""
    objective = _named("objective", config.objective, objectives.OBJECTIVES)
    if objective is objectives.subtrajectory_balance:
        objective = partial(objective, decay=config.subtb_lambda)
    try:
        return objective, objectives.fields_read(objective)
    except Exception as error:
        raise InputError(f"the objective failed: {describe_failure(error)}") from error


def build_model(config: Any, graph: Graph, edge_flows: bool) -> Model:
    require(config.model or not config.prompt, "a prompt needs a language model")
    return Model(
        graph,
        _language(config, graph, edge_flows) if config.model else _network(config, graph),
        learn_backward=config.backward == "learned",
        forward_looking=config.forward_looking,
        edge_flows=edge_flows,
        temperature=config.reward_temperature,
    )


def _language(config: Any, graph: Any, edge_flows: bool) -> Network:
    require(
        isinstance(graph, PythonGraph) and not edge_flows,
        "a language model needs a plain Python environment with no conditions, and not fm",
    )
    graph.prompt = config.prompt
    dropout = 0.0 if config.recipe == "default" else 0.1
    return language_model(config.model, dropout=dropout, seed=config.seed)


def _network(config: Any, graph: Graph) -> Network:
    """A policy is a module, or a function of the shapes and a key that makes one."""
    policy = _named("policy", config.policy, POLICIES)
    if not (isinstance(policy, eqx.Module) or is_torch(policy)):
        require(
            callable(policy), f"the policy {policy!r} is not a module, or a function that makes one"
        )
        takes = inspect.signature(policy).parameters
        sizes = {k: v for k, v in config.given().items() if k in {"width", "depth"} & set(takes)}
        with seeded(config.seed):
            try:
                policy = policy(graph.shapes, jax.random.key(config.seed), **sizes)
            except TypeError as error:
                cause = describe_failure(error)
                raise InputError(
                    f"a policy is a module, or a function of (shapes, key): {cause}"
                ) from error
    return as_network(policy)


class _UserSource(Source):
    """Supplies what a function, or an object with only `propose`, leaves out."""

    def __init__(self, source: Any) -> None:
        source = source() if inspect.isclass(source) else source
        self._propose = getattr(source, "propose", source)
        require(callable(self._propose), "a source needs propose(walker, key, count, plan)")
        for name in ("plan", "save", "restore"):
            if hasattr(source, name):
                setattr(self, name, getattr(source, name))

    def propose(self, walker: Any, key: Any, count: int, plan: Any) -> Any:
        batch = self._propose(walker, key, count, plan)
        require(
            len(getattr(batch, "length", ())) == count,
            f"a source must give {count} trajectories, from walker.forward or walker.backward",
        )
        return batch


def build_sources(config: Any, model: Model, scorer: Scorer) -> list[tuple[Source, int]]:
    """Each source with its number of trajectories. A user's share comes off the top."""
    sources: list[tuple[Source, int]] = []
    count = config.batch_size
    if config.source is not None:
        own = max(round(config.source_mix * count), 1)
        sources.append((_UserSource(_named("source", config.source, {})), own))
        count -= own
    require(
        config.search_mix + config.replay_mix + config.thompson_mix <= 1 + 1e-9,
        "search_mix, replay_mix and thompson_mix add up to over 1",
    )
    replayed, perturbed = int(config.replay_mix * count + 1e-9), int(config.thompson_mix * count)
    guided = min(math.ceil(config.search_mix * count), count - replayed - perturbed)
    require(
        config.replay_mix or not config.local_search,
        "local search feeds replay, so it needs replay_mix",
    )
    forward = OnPolicy(config.epsilon, config.sampling_temperature)
    if guided:
        require(config.search_lag <= config.search_period, "search_lag cannot exceed search_period")
        forward = SearchGuided(
            **vars(forward),
            expander=Expander(model, scorer),
            guided=guided,
            budget=config.search_budget,
            workers=config.search_workers,
            period=config.search_period,
            mode=config.search_mode,
            rule=config.search_rule,
            lag=config.search_lag,
            remembered=config.search_memory,
        )
    sources += [
        (forward, count - replayed - perturbed),
        (Thompson(), perturbed),
        (Replay(config.replay_by, config.local_search, Variants(model.graph)), replayed),
    ]
    return [(source, count) for source, count in sources if count]

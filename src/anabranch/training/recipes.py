"""A recipe fills in the options that the user left open. None knows a task by name."""

from typing import Any

from anabranch.graphs.base import Graph
from anabranch.training.config import Config

ON_POLICY: dict[str, Any] = {
    "batch_size": 16,
    "objective": "db",
    "subtb_lambda": 0.9,
    "backward": "learned",
    "policy": "mlp",
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "decay_steps": 0,
    "average": False,
    "center": False,
    "epsilon": 0.0,
    "sampling_temperature": 1.0,
    "search_mix": 0.0,
    "search_budget": 1024,
    "search_workers": 16,
    "search_period": 16,
    "replay_mix": 0.0,
    "replay_by": "mixed",
    "local_search": 0.0,
}
PAPER = ON_POLICY | {"search_mix": 0.5}
DEFAULT = ON_POLICY | {
    "optimizer": "soap",
    "objective": "subtb",
    "subtb_lambda": 0.7,
    "width": 128,
    "learning_rate": 7e-3,
    "decay_steps": 500,
    "average": True,
    "center": True,
    "replay_mix": 0.25,
    "local_search": 1.0,
}


def resolve(config: Config, env: Any, graph: Graph) -> Config:
    recipe = {"on-policy": ON_POLICY, "paper": PAPER, "default": DEFAULT}[config.recipe]
    options = recipe | config.given()
    options.setdefault("forward_looking", graph.has_energy)
    options.setdefault("search_mode", "energy" if options["forward_looking"] else "terminating")
    options.setdefault("search_lag", options["search_period"])
    options.setdefault("mode_threshold", getattr(env, "mode_threshold", None))
    return Config(**options)

"""A recipe fills in the options that the user left open. None knows a task by name."""

import math
from typing import Any

import numpy as np

from anabranch.arrays import power_of_two
from anabranch.envs.rewards import PythonReward
from anabranch.graphs.base import Graph
from anabranch.training.config import Config

Options = dict[str, Any]

ON_POLICY: Options = {
    "batch_size": 16,
    "objective": "db",
    "subtb_lambda": 0.9,
    "backward": "learned",
    "policy": "mlp",
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "decay_steps": 0,
    "average": False,
    "recall": False,
    "center": False,
    "epsilon": 0.0,
    "sampling_temperature": 1.0,
    "search_mix": 0.0,
    "search_budget": 1024,
    "search_workers": 16,
    "search_period": 16,
    "search_rule": "flow",
    "search_memory": 0,
    "thompson_mix": 0.0,
    "replay_mix": 0.0,
    "replay_by": "mixed",
    "local_search": 0.0,
}
PAPER = ON_POLICY | {"search_mix": 0.5}
DEFAULT = ON_POLICY | {
    "objective": "subtb",
    "subtb_lambda": 0.7,
    "optimizer": "soap",
    "learning_rate": 7e-3,
    "decay_steps": 500,
    "average": True,
    "recall": True,
    "center": True,
}
LANGUAGE: Options = {"optimizer": "adam", "backward": "uniform", "prompt": "{state}\nNext action:"}

# States in a padded batch. With fewer, a step's fixed costs outweigh its matrix products.
BATCH_STATES = 1200
# In a space of at most this many states, even a costly reward has a bounded total cost.
SMALL_SPACE = 1 << 18
# A budget of calls is spread over about this many steps.
BUDGET_STEPS = 4000


def _default(config: Config, graph: Graph, log_size: float) -> Options:
    """The fewer calls there are to spend, the more of each batch is replayed."""
    is_free = not isinstance(graph.reward, PythonReward) or graph.reward.cheap
    is_lavish = config.reward_calls is None and (is_free or log_size < math.log(SMALL_SPACE))
    fitting = power_of_two(BATCH_STATES // (graph.max_steps + 1) + 1) // 2
    batch = config.batch_size or int(np.clip(fitting, 16, 128 if is_lavish else 32))
    if config.reward_calls is not None:
        per_step = config.reward_calls / BUDGET_STEPS
        fresh, variants = max(round(per_step / 2), 1), np.clip(per_step / 2, 0.75, batch / 4)
    else:
        fresh, variants = (batch, batch / 8) if is_lavish else (8, 2)
    others = (config.search_mix or 0) + (config.thompson_mix or 0)
    replay_mix = min(max(1 - fresh / batch, 0.25), 1 - min(others, 1))
    has_replay = int((replay_mix if config.replay_mix is None else config.replay_mix) * batch)
    options = {
        "batch_size": batch,
        "replay_mix": replay_mix,
        "local_search": float(variants * bool(has_replay)),
    }
    return DEFAULT | options | ({"width": 128} if config.policy in (None, "mlp") else {})


def resolve(config: Config, env: Any, graph: Graph, log_size: float) -> Config:
    recipes = {"on-policy": ON_POLICY, "paper": PAPER, "default": _default(config, graph, log_size)}
    options = recipes[config.recipe]
    if config.model is not None:
        is_ours = config.recipe == "default"
        options = options | LANGUAGE | {"learning_rate": 3e-4 if is_ours else 2e-5}
        options |= {"batch_size": 8, "replay_mix": 0.25, "local_search": 0.0} if is_ours else {}
    options = options | config.given()
    options.setdefault("forward_looking", graph.has_energy)
    options.setdefault("search_mode", "energy" if options["forward_looking"] else "terminating")
    options.setdefault("search_lag", options["search_period"])
    options.setdefault("mode_threshold", getattr(env, "mode_threshold", None))
    return Config(**options)

"""Every option of a run, defined once for flags, help, files and `ab.train`."""

import dataclasses
import difflib
import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args, get_origin

from anabranch.errors import InputError, require

# A name or `file.py:name`; from Python, also the part itself.
Part = Any


@dataclass(frozen=True, kw_only=True)
class Config:
    """An option left at None is the recipe's to choose."""

    steps: int | None = None
    """Stop when the run has taken this many steps. With no budget, it stops at convergence."""
    seconds: float | None = None
    """Stop within this wall time, set-up and compilation included."""
    reward_calls: int | None = None
    """Never score more than this many distinct objects."""
    seed: int = 0
    """Fixes the result, unless the budget is in seconds."""
    recipe: Literal["default", "paper", "on-policy"] = "default"
    """The best that we have; MCDS as published; or the paper's baseline."""
    batch_size: int | None = None
    """Trajectories in each step."""
    objective: Part = None
    """db, subtb, tb, variance, fm, db-stop (where every state may stop), or file.py:name."""
    subtb_lambda: float | None = None
    """The weight of a subtrajectory is this to the power of its length."""
    forward_looking: bool | None = None
    """Learn flows less the intermediate energy. Default: where the task has one."""
    backward: Literal["learned", "uniform"] | None = None
    """The backward policy."""
    policy: Part = None
    """mlp, transformer, graph, or file.py:name."""
    model: str | None = None
    """A Hugging Face causal model, by name or folder, as the policy of a Python environment."""
    prompt: str | None = None
    """That model's prompt, in which {state} stands for the state's text."""
    width: int | None = None
    """Of a built-in policy's layers."""
    depth: int | None = None
    """Hidden layers, blocks or rounds of messages in a built-in policy."""
    optimizer: Literal["adam", "soap"] | None = None
    """SOAP is Adam in the eigenbasis of each layer's gradients."""
    learning_rate: float | None = None
    """At its highest."""
    decay_steps: int | None = None
    """After about this many steps, the rate falls as 1/sqrt(step). 0 keeps it constant."""
    average: bool | None = None
    """Sample from a running average of the weights."""
    recall: bool | None = None
    """When the policy draws an object that training scored, redraw among those by their rewards."""
    center: bool | None = None
    """Start the flows and log Z at the scale of the first rewards."""
    reward_temperature: float = 1.0
    """Sample in proportion to R^(1/this)."""
    epsilon: float | None = None
    """The chance of a uniform action, in training."""
    sampling_temperature: float | None = None
    """Divides the policy's logits, in training."""
    search_mix: float | None = None
    """The share of each batch that follows the search. 0 turns search off."""
    search_budget: int | None = None
    """Simulations in each search (B)."""
    search_workers: int | None = None
    """Simulations that share one call of the model (W)."""
    search_period: int | None = None
    """Steps between searches (K)."""
    search_lag: int | None = None
    """Start each search this many steps early, beside training. Default: one period."""
    search_mode: Literal["terminating", "no-reward", "energy", "tree"] | None = None
    """Default: energy when forward-looking, else terminating."""
    search_rule: Literal["flow", "optimistic", "ments", "disagreement"] | None = None
    """How a simulation picks an edge. The paper's is in proportion to flow."""
    search_memory: int | None = None
    """Start each search from paths to this many objects already scored, with their rewards."""
    thompson_mix: float | None = None
    """The share of each batch that follows a policy with randomly perturbed weights."""
    replay_mix: float | None = None
    """The share of each batch that walks back from objects already scored."""
    replay_by: Literal["reward", "rank", "loss", "mixed"] | None = None
    """Which objects are replayed most."""
    local_search: float | None = None
    """Variants of the best objects to score for replay, for each step."""
    source: Part = None
    """A source of trajectories of your own, as file.py:name."""
    source_mix: float = 0.5
    """The share of each batch that your source proposes."""
    workers: int = 0
    """Processes that score a Python reward. 0 scores in this one."""
    address: str | None = None
    """Score a Python reward on this Ray cluster, as HOST:PORT. `workers` then caps the calls."""
    devices: int = 1
    """Spread the network's work in each step over this many JAX devices."""
    evaluate_every: int | None = None
    """Steps between exact evaluations, at least. Default: they take under a fifth of the time."""
    mode_threshold: float | None = None
    """Count the distinct objects found whose log-reward is at least this."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            _check(field.name, getattr(self, field.name), field.type)

    @classmethod
    def of(cls, others: Iterable[str] = (), /, **options: Any) -> "Config":
        """`others` are more names to suggest for a misspelt one."""
        names = [field.name for field in dataclasses.fields(cls)]
        for name in options.keys() - names:
            close = (
                ["reward_calls"]
                if name == "budget"
                else difflib.get_close_matches(name, [*names, *others], 1)
            )
            raise InputError(f"no option {name!r}" + "".join(f"; try {c!r}" for c in close))
        return cls(**options)

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


# Where a run works, which its folder does not store.
PLACES = ("address", "devices")
SHARES = ("epsilon", "search_mix", "replay_mix", "thompson_mix", "source_mix")
MAY_BE_ZERO = (
    *SHARES,
    "steps",
    "seed",
    "depth",
    "decay_steps",
    "search_lag",
    "search_memory",
    "workers",
    "local_search",
)
LIMITS = {"batch_size": 1 << 16, "width": 1 << 14, "depth": 256, "workers": 1024}


def _check(name: str, value: Any, annotation: Any) -> None:
    kinds = get_args(annotation) if get_origin(annotation) is not Literal else ()
    kind = kinds[0] if kinds else annotation
    if kind is Any or (value is None and kinds):
        return
    if get_origin(kind) is Literal:
        require(
            value in get_args(kind), f"{name} is one of {', '.join(get_args(kind))}, not {value!r}"
        )
    elif kind is str:
        require(isinstance(value, str), f"{name} must be text, not {value!r}")
    elif kind is bool:
        require(isinstance(value, bool), f"{name} must be true or false, not {value!r}")
    else:
        number = Integral if kind is int else Real
        require(
            isinstance(value, number) and not isinstance(value, bool) and math.isfinite(value),
            f"{name} must be a {'whole' if kind is int else 'finite'} number, not {value!r}",
        )
        most = 1 if name in SHARES else LIMITS.get(name, 2**31 - 1)
        if name != "mode_threshold":
            require(value > 0 or (value == 0 and name in MAY_BE_ZERO), f"{name} cannot be {value}")
            require(value <= most, f"{name} must be at most {most}, not {value}")

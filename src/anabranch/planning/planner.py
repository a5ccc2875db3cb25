"""A policy for the problems of one domain: train it, draw from it, store it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Self, get_args

import jax
import numpy as np

from anabranch.arrays import flatten, unflatten
from anabranch.errors import InputError, require
from anabranch.formats.pddl import Domain
from anabranch.planning.corridor import Corridor
from anabranch.planning.environment import Environment
from anabranch.planning.graph import PlanGraph
from anabranch.planning.lessons import Lessons, Objective, Recipe, Teacher, walker_for
from anabranch.planning.relational import Relational, Staging
from anabranch.planning.task import Task
from anabranch.planning.wording import Narrator, Wording, identity
from anabranch.policies.network import language_model
from anabranch.sampling.walks import Walker
from anabranch.training import folder as folders
from anabranch.training.optimizers import optimizer

RECORD, WEIGHTS = "planner.json", "planner.safetensors"
# States in a batch of the default recipe, for the relational policy and for a language model.
BATCH_STATES = 128, 27
PAPER_BATCH, LANES = 20, 256


class Attempt(NamedTuple):
    actions: list[str]
    reward: float  # the paper's
    reaches_goal: bool


def attempts(walker: Walker, count: int, seed: int, temperature: float = 1) -> list[list[Attempt]]:
    """`count` for each task."""
    graph: Any = walker.model.graph
    starts, found = np.repeat(graph.roots, count, axis=0), []
    lanes = min(len(starts), LANES)
    for first in range(0, len(starts), lanes):
        key, own = jax.random.fold_in(jax.random.key(seed), first), starts[first : first + lanes]
        batch = walker.forward(
            key, lanes, starts=np.resize(own, (lanes, 1)), temperature=temperature
        )
        for plan, (env, end, _) in zip(graph.plans(batch), graph.places(batch.ends), strict=True):
            found.append(Attempt(plan, env.reward(end.facts), not env.task.unmet(end.facts)))
    return [found[i : i + count] for i in range(0, len(starts), count)]


def scores(drawn: Sequence[Sequence[Attempt]]) -> dict[str, float]:
    """The paper's two: the percentage of tasks that some attempt solves, and the mean reward."""
    return {
        "accuracy": 100 * float(np.mean([any(a.reaches_goal for a in own) for own in drawn])),
        "reward": float(np.mean([attempt.reward for own in drawn for attempt in own])),
    }


class Planner:
    """The relational policy or, given a Hugging Face model's name or folder, that model."""

    def __init__(
        self,
        domain: Domain,
        model: str | Path | None = None,
        *,
        wording: Wording | None = None,
        rank: int = 32,
        dropout: float = 0.0,
        half: bool | None = None,
        seed: int = 0,
    ) -> None:
        require(model or wording is None, "a prompt needs a language model")
        self.model = model and str(Path(model).resolve() if Path(model).is_dir() else model)
        self.domain, self.seed, self.rank = domain, seed, rank
        self.narrator = Narrator(wording or Wording())
        self.network: Any = (
            language_model(self.model, rank=rank, dropout=dropout, half=half, seed=seed)
            if self.model
            else Relational(domain, seed)
        )
        self.weights, self.steps, self.reward_calls = self.network.weights, 0, 0

    def walker(self, envs: Sequence[Environment], backward: bool = False) -> Walker:
        """With `backward`, and states as the objects, it lists their reachable parents."""
        require(envs, "there are no tasks")
        for env in envs:
            require(
                _outline(env.task.domain) == _outline(self.domain),
                f"{env.task.name} is of another domain than the model",
            )
        objects = max(len(env.task.problem.objects) for env in envs) or 1
        describe = self.narrator if self.model else Staging(self.domain, objects)
        graph = PlanGraph(envs, describe, plans=not backward or envs[0].sample == "plans")
        return walker_for(graph, self.network, self.weights)

    def draw(self, walker: Walker, count: int, seed: int, temperature: float = 1) -> Any:
        """From the policy alone, with no search."""
        self.network.gives_flows, self.narrator.names = False, {}
        own = walker._replace(params=walker.params._replace(weights=self.weights))
        return attempts(own, count, seed, temperature)

    def evaluate(self, envs: Sequence[Environment], samples: int = 20) -> dict[str, float]:
        return scores(self.draw(self.walker(envs), samples, self.seed))

    def train(self, envs: Sequence[Environment], steps: int, **options: Any) -> list[float]:
        """Gives each step's loss. The options are those of `lessons`."""
        lessons = self.lessons(self.walker(envs, backward=True), **options)
        return [loss for _, loss in zip(range(steps), lessons, strict=False)]

    def lessons(
        self,
        walker: Walker,
        *,
        recipe: Recipe = "default",
        objective: Objective | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        search_budget: int | None = None,
        held_out: Iterable[Task] = (),
        corridors: Mapping[Task, Corridor] | None = None,
    ) -> Iterator[float]:
        """Trains for as long as it is iterated, and yields each loss.

        A language model sees the objects renamed, but never so as to give a task in `held_out`.
        """
        require(recipe in get_args(Recipe), "the recipe is default, paper or on-policy")
        is_default, is_large = recipe == "default", bool(self.model)
        objective = objective or ("likelihood" if is_default else "db")
        require(objective in get_args(Objective), f"the objective is one of {get_args(Objective)}")
        graph: Any = walker.model.graph
        fitting = max(BATCH_STATES[is_large] // (graph.max_steps + 1), 2)
        batch_size = batch_size or (fitting if is_default else PAPER_BATCH)
        rate = learning_rate or ((5e-4 if is_default else 2e-5) if is_large else 3e-3)
        require(batch_size >= 2 and rate > 0, "the batch must be 2 or more, and the rate positive")
        # Table 3 has 16, 32, 64 and 100 for 2, 4, 6 and 8 steps.
        budget = search_budget or min(8 << min(graph.max_steps // 2, 4), 100)
        self.network.weights, rng = self.weights, np.random.default_rng(self.seed)
        lessons = Lessons(
            walker,
            Teacher(graph, corridors) if is_default else None,
            objective,
            optimizer("soap" if is_default and not is_large else "adam", rate, 300 * is_default),
            batch_size,
            budget * (recipe == "paper"),
            self.seed + self.steps,
        )
        avoided, calls = {identity(task, {}) for task in held_out}, self.reward_calls
        while True:
            self.network.gives_flows = lessons.needs_flows
            if is_large:
                self.narrator.shuffle((env.task for env in graph.envs), avoided, rng)
            if not np.isfinite(loss := lessons.step()):
                raise InputError("the loss is not finite; lower the learning rate")
            self.weights, self.steps = lessons.weights, self.steps + 1
            self.reward_calls = calls + graph.reward_calls[0]
            yield loss

    def save(self, folder: str | Path) -> None:
        """To a new folder. For a language model, peft loads that folder as an adapter."""
        record = {"format": folders.FORMAT, "domain": _outline(self.domain), "model": self.model}
        record |= {"wording": asdict(self.narrator.wording), "rank": self.rank, "steps": self.steps}
        files = {RECORD: folders.as_json(record)}
        files[WEIGHTS] = folders.as_tensors(flatten(self.weights, "weights"))
        folders.create_folder(folder, files | self.network.exports(self.weights))

    @classmethod
    def load(cls, folder: str | Path, domain: Domain, **options: Any) -> Self:
        """`model` may say where the same base model now is."""
        folder = Path(folder)
        require((folder / RECORD).is_file(), f"{folder}: not a run of `plan` (no {RECORD})")
        record = folders.require_format(folders.read_record(folder / RECORD), folder)
        try:
            require(record["domain"] == _outline(domain), f"{folder} learned another domain")
            stored = {"model": record["model"], "rank": record["rank"]}
            stored["wording"] = Wording(**record["wording"]) if record["model"] else None
            planner = cls(domain, **stored | {k: v for k, v in options.items() if v is not None})
            planner.steps = record["steps"]
        except (KeyError, TypeError) as error:
            raise InputError(f"{folder}: damaged ({error!r})") from error
        saved = folders.read_arrays(folder / WEIGHTS) or {}
        planner.weights = unflatten(planner.weights, "weights", saved)
        return planner


def _outline(domain: Domain) -> dict[str, Any]:
    """What a policy's weights depend on."""
    actions = {schema.name: len(schema.types) for schema in domain.schemas}
    return {"predicates": domain.arities, "actions": actions, "types": list(domain.types)}

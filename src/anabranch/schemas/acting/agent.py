"""A trained agent: a detector, options, and graphs to plan with."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from anabranch.arrays import Saved, nest, section
from anabranch.errors import InputError, require
from anabranch.formats.text import position
from anabranch.schemas.acting import storage
from anabranch.schemas.acting.actor import STOP, Actor
from anabranch.schemas.acting.explorer import FRESH_SEEDS
from anabranch.schemas.acting.options import Options
from anabranch.schemas.acting.plans import Outline, Planner, planned
from anabranch.schemas.acting.world import World, mask_in, told
from anabranch.schemas.events.episodes import SUCCESS, parts_of
from anabranch.schemas.schema import Schema

_FIELDS = (
    "planner",
    "counts",
    "avoided",
    "shapes",
    "first_action",
    "curve",
    "since",
    "task",
    "result",
)


@dataclass(eq=False, repr=False)
class Agent:
    detector: Any
    options: Options
    outlines: list[Outline]
    planner: Planner
    counts: dict[str, int]  # of the episodes that held each event
    avoided: list[str]
    shapes: dict[str, list[int]]  # of an observation's parts
    first_action: int
    curve: list[Any]  # for each planned episode: the steps so far, success, length and return
    since: dict[str, int]  # the first episode that counts, for each event whose gate changed
    task: dict[str, Any]
    result: dict[str, Any] = field(default_factory=dict)
    schema: Schema | None = None

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self.reset()

    def __repr__(self) -> str:
        return f"<Agent {', '.join(f'{k}={v}' for k, v in self.result.items())}>"

    def reset(self, goal: Any = None) -> None:
        """Call it before each episode.

        The goal may be any event, or several, or a block or sub-schema, with no more training.
        """
        names = [*self.detector.names, SUCCESS]
        wanted = [goal] if isinstance(goal, str) else getattr(goal, "events", goal or [SUCCESS])
        self.goals = [names[position(names, name, "event")] for name in wanted]
        self.goal = SUCCESS if SUCCESS in self.goals else STOP
        self.outline = self.outlines[self._rng.integers(len(self.outlines))].ending_with(self.goals)
        plan = planned(self.planner, self.outline, self.goal, self.detector, self.counts, self._rng)
        avoided = self.avoided * (self.goal == SUCCESS)
        self.actor = Actor(self.detector, self.options, plan, self._rng, avoided=avoided)

    def act(self, observation: Any, info: Mapping[str, Any] | None = None) -> int:
        """`info` is needed only if it holds the action mask or names the events."""
        parts, info = parts_of(observation), info or {}
        self.require_fit(parts)
        named = dict.fromkeys(set(told(info)) - self.actor.achieved, 0)
        return self.first_action + int(
            self.actor.choose(parts, mask_in(observation, info), named) or 0
        )

    def require_fit(self, parts: Mapping[str, np.ndarray]) -> None:
        found = {name: list(part.shape) for name, part in parts.items()}
        require(
            found == self.shapes, f"the agent learned on observations of {self.shapes}, not {found}"
        )

    @property
    def sub_goal(self) -> str | None:
        return self.actor.goals[-1] if self.actor.goals else None

    def progress(self) -> float:
        """The share of the goal's needs that are met."""
        left, whole = (
            len(self.outline.needed(self.goal, x, Counter())) for x in (self.actor.achieved, set())
        )
        return 1 - left / whole

    def evaluate(
        self, env: Any, episodes: int = 200, *, goal: Any = None, env_kwargs: Any = None
    ) -> dict[str, float]:
        """On seeds that training never uses. It learns nothing from them."""
        world, rows = env if isinstance(env, World) else World(env, env_kwargs), []
        for seed in range(FRESH_SEEDS, FRESH_SEEDS + episodes):
            self.reset(goal)
            episode = world.play(self.actor, seed)
            is_met = episode.success
            if self.goal != SUCCESS:
                fired = np.compress(self.detector(episode).any(axis=0), self.detector.names)
                is_met = set(self.goals) <= set(fired)
            rows.append((is_met, episode.rewards.sum(), len(episode)))
        self.reset()
        means = np.mean(rows, axis=0).tolist()
        return dict(zip(("success_rate", "mean_return", "mean_length"), means, strict=True))

    def wrap(self, env: Any, discount: float = 0.99) -> Any:
        """The environment, with the schema's progress in its observations and rewards."""
        from anabranch.schemas.acting.wrapper import WithProgress

        return WithProgress(env, self, discount)

    def write_report(
        self, path: str | Path, env: Any, env_kwargs: Mapping[str, Any] | None = None
    ) -> None:
        from anabranch.schemas.acting.showing import film, learning_curve

        if self.schema is None:
            raise InputError("the agent found no events, so it has no schema to show")
        self.schema.write(
            path, curve=learning_curve(self.curve), film=film(self, World(env, env_kwargs))
        )

    def as_bytes(self) -> bytes:
        record, arrays = {name: getattr(self, name) for name in _FIELDS}, Saved()
        record["outlines"] = [(o.parents, sorted(o.any_of)) for o in self.outlines]
        for name, stored in (
            ("detector", storage.store_detector(self.detector)),
            ("options", self.options.stored()),
        ):
            record[name], arrays = stored[0], arrays | nest(name, stored[1])
        return storage.as_bytes(record, arrays)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        record, arrays = storage.read(Path(folder, storage.AGENT_FILE))
        options = Options(arrays["options/heads"].shape[2], np.random.default_rng(0))
        options.restore(record["options"], section("options", arrays))
        return cls(
            storage.fetch_detector(record["detector"], section("detector", arrays)),
            options,
            [Outline(parents, frozenset(any_of)) for parents, any_of in record["outlines"]],
            **{name: record[name] for name in _FIELDS},
            schema=Schema.load(folder) if Path(folder, "schema.json").exists() else None,
        )

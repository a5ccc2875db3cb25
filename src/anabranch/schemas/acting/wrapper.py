"""A schema's progress for any other learner."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from anabranch.schemas.acting.world import told
from anabranch.schemas.events.episodes import parts_of


class WithProgress(gymnasium.Wrapper):
    """An observation becomes a dictionary: its numeric parts, and each event's flag in `achieved`.

    The reward gains the discounted change of the goal's progress, which leaves the best policy as
    it was (Ng et al., 1999).
    """

    def __init__(self, env: gymnasium.Env, agent: Any, discount: float) -> None:
        super().__init__(env)
        self._agent, self._discount, self._progress = replace(agent), discount, 0.0
        parts = {
            name: spaces.Box(-np.inf, np.inf, (int(np.prod(shape)),))
            for name, shape in agent.shapes.items()
        }
        flags = spaces.Box(0, 1, (len(agent.detector.names),))
        self.observation_space = spaces.Dict(parts | {"achieved": flags})

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._agent.reset()
        self._parts, self._progress = parts_of(observation), 0.0
        self._agent.require_fit(self._parts)
        return self._observation(), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, has_ended, is_cut, info = self.env.step(action)
        agent, before, self._parts = self._agent, self._parts, parts_of(observation)
        agent.actor.notice(
            before, int(action) - agent.first_action, self._parts, dict.fromkeys(told(info), 0)
        )
        # An end has no potential; an episode that is only cut short keeps its own.
        old, self._progress = self._progress, 0.0 if has_ended else agent.progress()
        shaped = float(reward) + self._discount * self._progress - old
        return self._observation(), shaped, has_ended, is_cut, info

    def _observation(self) -> dict[str, np.ndarray]:
        flags = [name in self._agent.actor.achieved for name in self._agent.detector.names]
        parts = self._parts | {"achieved": np.array(flags)}
        return {name: part.astype(np.float32).ravel() for name, part in parts.items()}

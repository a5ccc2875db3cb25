"""Stable-Baselines3 PPO: python benchmarks/ppo.py TASK STEPS plain|conspec|schema [SEED]

The settings are those of its zoo for MiniGrid. It reads the flattened image without the mission's
text, as our agent does. `conspec` adds that intrinsic reward, and `schema` wraps the environment in
a schema that our agent learned; those steps are printed too.
"""

import sys

import gymnasium
import minigrid
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import anabranch as ab
from anabranch.schemas.events.episodes import Episode
from anabranch.schemas.events.retrospection import Retrospection

ZOO = {"n_steps": 128, "batch_size": 64, "n_epochs": 10, "learning_rate": 2.5e-4}
FIRST_SUCCESSES = 12


class Intrinsic(gymnasium.Wrapper):
    """Pays once for each critical state. The eight copies share their episodes and ConSpec."""

    episodes, detector, due = [], None, FIRST_SUCCESSES

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        self.seen, self.actions, self.paid = [observation], [], set()
        return observation, info

    def step(self, action):
        observation, reward, has_ended, is_cut, info = self.env.step(action)
        self.seen.append(observation)
        self.actions.append(action)
        if has_ended or is_cut:
            self.episodes.append(self.as_episode(len(self.actions), reward > 0))
            if sum(episode.success for episode in self.episodes) >= Intrinsic.due:
                found = Retrospection(self.episodes[-600:], np.random.default_rng(0)).run()
                Intrinsic.detector, Intrinsic.due = found, 4 * Intrinsic.due
                print("critical states:", len(found.names), flush=True)
        if self.detector and self.detector.names:
            last = self.as_episode(1, False)
            if new := set(self.detector.step(last)) - self.paid:
                reward, self.paid = (
                    reward + self.detector.intrinsic_reward(last)[0],
                    self.paid | new,
                )
        return observation, reward, has_ended, is_cut, info

    def as_episode(self, steps, has_won):
        seen = {"image": np.array(self.seen[-steps - 1 :])}
        return Episode(seen, np.array(self.actions[-steps:]), np.zeros(steps), has_won)


class Watch(BaseCallback):
    """Stops at 90% success in the last 100 episodes of training."""

    def __init__(self):
        super().__init__()
        self.wins = []

    def _on_step(self):
        self.wins += [
            info["episode"]["r"] > 0 for info in self.locals["infos"] if "episode" in info
        ]
        return sum(self.wins[-100:]) < 90


if __name__ == "__main__":
    task, steps, kind = sys.argv[1:4]
    name, seed = f"MiniGrid-{task}-v0", int(sys.argv[4]) if sys.argv[4:] else 0
    if kind == "schema":
        agent = ab.schemas.solve(name, until=0.95, method="mcmc", test_episodes=0)
        print("the schema took", agent.result["steps"], "steps")

    def wrap(env):
        env = agent.wrap(env) if kind == "schema" else minigrid.wrappers.ImgObsWrapper(env)
        return gymnasium.wrappers.FlattenObservation(Intrinsic(env) if kind == "conspec" else env)

    envs, watch = VecNormalize(make_vec_env(name, 8, seed, wrapper_class=wrap)), Watch()
    model = PPO("MlpPolicy", envs, seed=seed, **ZOO).learn(int(steps), watch)
    print(
        f"{task}, {kind}: {model.num_timesteps:,} steps, {sum(watch.wins)} successes,",
        f"{np.mean(watch.wins[-100:]):.0%} of the last 100 episodes",
    )

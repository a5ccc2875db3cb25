import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import anabranch as ab
from anabranch.schemas.acting.world import World, make
from anabranch.schemas.events.episodes import Named
from anabranch.schemas.events.retrospection import Retrospection

QUICK = {"method": "mcmc", "steps": 200}
KEYS, CRAFTING = "anabranch/KeysAndDoors-v0", "anabranch/Crafting-v0"


class Random:
    def __init__(self, actions):
        self.actions, self.rng = actions, np.random.default_rng(0)

    def choose(self, *_):
        return int(self.rng.integers(self.actions))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [(KEYS, {}), (KEYS, {"observation": "pixels"}), (CRAFTING, {"hidden": True})],
)
def test_our_worlds_pass_the_checker(name, arguments):
    env = make(name, arguments).unwrapped
    check_env(env, skip_render_check=True)
    assert env.reset(seed=0)[0] in env.observation_space


def test_conspec_finds_a_key_and_its_door_in_pixels():
    told = {
        name: lambda _, info, name=name: name in info["happened"] for name in ("key 1", "door 1")
    }
    world, actor = (
        World(KEYS, {"keys": 1, "observation": "pixels", "wait": 3}, events=told),
        Random(4),
    )
    episodes = [world.play(actor, seed) for seed in range(300)]
    detector = Retrospection(episodes[:200], actor.rng).run()
    truth, found = (np.concatenate([*map(d, episodes[200:])]) for d in (Named(told), detector))
    assert (truth[:, ::-1] == found).all()
    won = next(episode for episode in episodes if episode.success)
    assert detector.intrinsic_reward(won).sum() == pytest.approx(0.4, abs=0.04)


def test_a_door_needs_its_key_in_minigrid(cli):
    found = cli("schema learn MiniGrid-DoorKey-5x5-v0 --env-steps 9000 --method mcmc --steps 200")
    key, door = (
        next(e for e in found["events"] if e.endswith(end)) for end in ("5 to 1", "2 to 0")
    )
    assert [key, door] in found["edges"] and [door, "success"] in found["edges"]
    assert found["env_steps"] <= 9000 and found["relevance"][door]["mutual_information"] > 0


def test_arrays_and_minari_give_the_same_schema(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    world, actor = World(KEYS, {"keys": 1}), Random(4)
    episodes = [world.play(actor, seed) for seed in range(80)]
    arrays = [
        {"observations": e.observations["observation"], "actions": e.actions, "rewards": e.rewards}
        for e in episodes
    ]
    ends = [{"terminations": a["rewards"] > 0, "truncations": a["rewards"] < 0} for a in arrays]
    buffers = [EpisodeBuffer(**a, **end) for a, end in zip(arrays, ends, strict=True)]
    with pytest.warns(UserWarning):
        minari.create_dataset_from_buffers(
            "keys-v0",
            buffers,
            observation_space=world.env.observation_space,
            action_space=world.env.action_space,
        )
    first, second = (ab.schemas.learn(episodes=source, **QUICK) for source in (arrays, "keys-v0"))
    assert first.edges == second.edges
    assert first.sub_schema("success").events == [
        "observation[3] rises",
        "observation[4] rises",
        "success",
    ]


def test_masks_and_named_events_and_success():
    class Masked(gymnasium.Env):
        action_space, observation_space = (
            gymnasium.spaces.Discrete(3, start=1),
            gymnasium.spaces.Discrete(9),
        )

        def reset(self, seed=None, options=None):
            self.time = 0
            return 0, {"action_mask": [1, 1, 0]}

        def step(self, action):
            assert action in (1, 2)
            self.time += 1
            told = {"achievements": {"first": self.time > 1, "second": self.time > 3}}
            return self.time, 0.0, False, self.time == 6, {"action_mask": [1, 1, 0]} | told

    schema = ab.schemas.learn(
        env=Masked(), env_steps=300, probes="none", success=lambda seen, _: seen == 5
    )
    assert schema.details["detector"] == "named" and schema.details["successes"] == 60


def test_what_we_cannot_handle_is_refused(cli):
    assert "must be Discrete" in cli("schema learn Pendulum-v1", fails=True)
    assert "no environment was made" in cli("schema learn Nothing-v0", fails=True)
    with pytest.raises(ab.InputError, match="2 actions need 3 numeric observations"):
        ab.schemas.learn(episodes=[{"observations": [0, 1], "actions": [0, 1]}])

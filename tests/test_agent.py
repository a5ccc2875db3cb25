from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import anabranch as ab
from anabranch.formats.code import load_named
from anabranch.schemas.acting.plans import Outline, along_edges
from anabranch.schemas.events.changes import find_changes
from anabranch.schemas.events.episodes import Episode
from anabranch.schemas.events.splitting import refined

gymnasium = pytest.importorskip("gymnasium")

CRAFTING, WORLD = "anabranch/Crafting-v0", {"items": 8, "world": 1, "any_share": 0}
QUICK = {"method": "mcmc", "until": 0.95, "test_episodes": 40}


def rises(item):
    return f"observation[{item + 1}] rises"


@pytest.fixture(scope="module")
def crafted(tmp_path_factory):
    run = tmp_path_factory.mktemp("crafted")
    return ab.schemas.solve(CRAFTING, env_kwargs=WORLD, steps=20_000, out=run, **QUICK), run


def test_the_planner_gathers_both_keys_and_the_papers_does_not():
    outline = Outline({"door": ["red", "blue"], "goal": ["door"]})

    def walk(plan):
        done = []
        while len(done) < 4 and "goal" not in done:
            done.append(plan(set(done), Counter()))
        return done

    ours = walk(lambda achieved, failed: outline.toward("goal", achieved, failed, {}))
    assert ours == ["red", "blue", "door", "goal"]
    assert walk(along_edges(outline, "goal")) == ["red", "door", "goal"]
    either = outline._replace(any_of=frozenset(["door"]))
    assert either.needed("goal", set(), Counter(["red"])) == ["blue", "door", "goal"]


def test_solve_counts_every_step_and_the_saved_agent_acts(cli):
    Path("counted.py").write_text(
        "import gymnasium, minigrid, pathlib\n"
        "class Counted(gymnasium.Wrapper):\n"
        "    steps = 0\n"
        "    def step(self, action):\n"
        "        Counted.steps += 1\n"
        "        return self.env.step(action)\n"
        "def make(): return Counted(gymnasium.make('MiniGrid-DoorKey-5x5-v0'))\n"
    )
    line = "schema solve counted.py:make --out run --method mcmc"
    first = cli(f"{line} --steps 5000")
    found = cli(f"{line} --steps 9000 --resume")
    counted = load_named("counted.py:Counted").steps
    assert first["steps"] == 5000 and found["steps"] <= 9000 and found["success_rate"] >= 0.9
    assert counted == found["steps"] + found["test_steps"] + first["test_steps"]
    assert any(a.startswith("pickup") and b.startswith("toggle") for a, b in found["edges"])
    agent, env, wins = ab.schemas.load("run"), gymnasium.make("MiniGrid-DoorKey-5x5-v0"), 0
    for seed in range(10):
        (observation, _), is_over = env.reset(seed=seed), False
        agent.reset()
        while not is_over:
            observation, reward, has_ended, is_cut, _ = env.step(agent.act(observation))
            is_over = has_ended or is_cut
        wins += reward > 0
    assert wins >= 9
    assert "never overwritten" in cli(line, fails=True)
    with pytest.raises(ab.InputError, match="learned on observations"):
        agent.act(np.zeros(3))


def test_the_schema_is_the_worlds_and_serves_new_goals(crafted, tmp_path):
    agent, world = crafted[0], gymnasium.make(CRAFTING, **WORLD).unwrapped
    assert agent.result["success_rate"] >= 0.9
    events, reach = agent.schema.events, agent.schema.ancestor_probability
    for needed in np.flatnonzero(world.needs[:, world.goal]):
        assert reach[events.index(rises(needed)), events.index("success")] > 0.9
    for item in set(range(8)) - {world.goal}:
        if rises(item) in events:
            arguments = WORLD | {"goal": item}
            found = agent.evaluate(CRAFTING, 10, goal=rises(item), env_kwargs=arguments)
            assert found["success_rate"] >= 0.8
    agent.write_report(tmp_path / "page.html", CRAFTING, WORLD)
    assert "data:image/gif" in (tmp_path / "page.html").read_text()


def test_a_changed_prerequisite_is_noticed_and_mended(crafted):
    world = gymnasium.make(CRAFTING, **WORLD).unwrapped
    reach = np.linalg.matrix_power(world.needs | np.eye(8, dtype=bool), 8)
    spare = max(i for i in range(8) if not reach[i, world.goal] and not reach[world.goal, i])
    changed = WORLD | {"extra": [[spare, world.goal]]}
    agent = ab.schemas.solve(CRAFTING, env_kwargs=changed, from_runs=crafted[1], **QUICK)
    assert agent.result["success_rate"] >= 0.9
    assert agent.result["steps"] < crafted[0].result["steps"]
    assert all(rises(spare) in o.needed("success", set(), Counter()) for o in agent.outlines)
    # Detours may mend that before it is noticed. An item that needs itself is lost for sure.
    broken = WORLD | {"extra": [[world.goal, world.goal]]}
    with pytest.warns(UserWarning, match="no episode succeeded"):
        agent = ab.schemas.solve(
            CRAFTING, env_kwargs=broken, from_runs=crafted[1], steps=800, **QUICK
        )
    assert rises(world.goal) in [event for _, event in agent.result["changes"]]


def test_merged_runs_reach_both_goals_with_no_steps(tmp_path):
    worlds = [{"items": 3, "branch": branch} for branch in (0, 1)]
    for i, own in enumerate(worlds):
        ab.schemas.solve(CRAFTING, env_kwargs=own, out=tmp_path / str(i), **QUICK)
    runs = [tmp_path / "0", tmp_path / "1"]
    agent = ab.schemas.solve(CRAFTING, env_kwargs=worlds[0], from_runs=runs, steps=0, **QUICK)
    assert agent.result["steps"] == 0
    for goal, own in zip((4, 6), worlds, strict=True):
        assert agent.evaluate(CRAFTING, 20, goal=rises(goal), env_kwargs=own)["success_rate"] >= 0.9


def test_short_episodes_have_events_and_a_failure_loses_none(tmp_path):
    world, options = {"items": 4, "any_share": 0}, {"out": tmp_path / "run", "method": "mcmc"}

    def fail(agent):
        assert agent.result["steps"] < 3000

    with pytest.raises(AssertionError):
        ab.schemas.solve(CRAFTING, env_kwargs=world, callback=fail, planner="paper", **options)
    with pytest.raises(ab.InputError, match="other settings"):
        ab.schemas.solve(CRAFTING, resume=True, **options)
    agent = ab.schemas.solve(CRAFTING, env_kwargs=world, steps=5500, resume=True, **options)
    needs = np.argwhere(gymnasium.make(CRAFTING, **world).unwrapped.needs)
    assert {(rises(i), rises(j)) for i, j in needs} <= set(agent.schema.edges)
    assert agent.planner == "paper"


def test_the_wrappers_rewards_telescope(crafted):
    env, rng = crafted[0].wrap(gymnasium.make(CRAFTING, **WORLD), 1.0), np.random.default_rng(0)
    for seed in range(20):
        (observation, _), total, is_over = env.reset(seed=seed), 0, False
        while not is_over:
            observation, reward, has_ended, is_cut, _ = env.step(rng.integers(3))
            total, is_over = total + reward, has_ended or is_cut
            assert env.observation_space.contains(observation)
        assert total == pytest.approx(1 if has_ended else env._progress)
        assert observation["achieved"].sum() <= observation["observation"][1:].sum()


def test_an_event_splits_only_where_its_cases_differ():
    def episodes(matters):
        for i in range(80):
            seen = np.zeros((2, 3, 3, 2), np.uint8)
            seen[0, 1, 1] = 5, i % 2
            seen[1, 1, 1] = 1, i % 2
            won = bool(i % 2 if matters else i // 2 % 2)
            yield Episode({"image": seen}, np.array([0]), np.zeros(1), won)

    for matters, count in ((True, 2), (False, 1)):
        own = list(episodes(matters))
        assert len(refined(find_changes(own), own).names) == count


def test_failure_is_said_and_what_cannot_work_is_refused(cli):
    with pytest.warns(UserWarning, match="no episode succeeded"):
        found = cli(f"schema solve {CRAFTING} --env-arg items=30 --steps 60 --method mcmc --out r")
    assert not found["solved"] and found["steps"] == 60 and Path("r/agent.safetensors").exists()
    assert "must be Discrete" in cli("schema solve Pendulum-v1", fails=True)
    assert "no environment" in cli("schema solve Nothing-v0", fails=True)

"""`solve`: from an environment with sparse rewards to an agent and its schema."""

import math
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from numbers import Integral
from pathlib import Path
from typing import Any, get_args

import numpy as np
from rich.console import Console
from rich.progress import Progress

from anabranch.errors import require
from anabranch.formats.files import write_atomically
from anabranch.formats.text import as_json
from anabranch.posterior.solve import Method
from anabranch.schemas.acting import storage
from anabranch.schemas.acting.agent import Agent
from anabranch.schemas.acting.belief import outline_of, telling
from anabranch.schemas.acting.explorer import Explorer
from anabranch.schemas.acting.plans import Planner
from anabranch.schemas.acting.practice import Practice
from anabranch.schemas.acting.world import World
from anabranch.schemas.events import detect
from anabranch.schemas.events.episodes import SUCCESS, Episode, parts_of
from anabranch.schemas.fitting import fit
from anabranch.training.budget import Budget
from anabranch.training.folder import RunFolder, create_folder, locked

CHECKPOINT_SECONDS, FINISHING_SECONDS = 30.0, 25.0
# Training of the final posterior; and of the options, on the episodes of merged runs.
POSTERIOR_STEPS, MERGING_UPDATES = 400, 3000


def solve(
    env: Any,
    *,
    steps: int = 200_000,
    out: str | Path | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    from_runs: Sequence[str | Path] | str | Path = (),
    resume: bool = False,
    goal: Any = None,
    until: float | None = None,
    seconds: float | None = None,
    success: Any = None,
    events: Any = None,
    detector: detect.Kind = "auto",
    planner: Planner | None = None,
    method: Method = "auto",
    seed: int = 0,
    test_episodes: int = 200,
    callback: Callable[[Agent], bool | None] | None = None,
    progress: bool = False,
    started: float | None = None,
) -> Agent:
    """Practises for at most `steps`, and stops sooner once it succeeds and no longer gets quicker.

    `until` stops it at a rate of success instead. `callback` gets the agent after every tenth more
    steps, and may return True to stop. With `resume`, it goes on with the run in `out`.
    The test on fresh seeds pursues `goal`; its steps teach nothing, and are counted apart.
    """
    require(seconds is None or seconds > 0, "seconds must be positive")
    require(method in get_args(Method), "the method is auto, exact, gflownet or mcmc")
    limit = seconds or math.inf
    # The GFlowNet's compiling would take too much of a short budget.
    method = "mcmc" if method == "auto" and limit < 3 * FINISHING_SECONDS else method
    reserve = min(FINISHING_SECONDS / (5 if method == "mcmc" else 1), limit / 3)
    deadline = (started or time.monotonic()) + limit - reserve
    require(isinstance(steps, Integral) and steps >= 0, "steps must be a whole number")
    require(planner in (None, "schema", "paper", "none"), "the planner is schema, paper or none")
    require(until is None or 0 < until <= 1, "until is a rate of success, up to 1")
    runs = [from_runs] if isinstance(from_runs, str | Path) else list(from_runs)
    require(steps or runs or resume, "with no steps, there must be a run to start from")
    require(not resume or (out and not runs), "resume needs `out`, and no other run")
    if out is not None and not resume:
        RunFolder.require_free(out)
    world = World(env, env_kwargs, success, events, reads_names=detector == "named")
    task = {"env": env if isinstance(env, str) else None, "success": success is not None}
    task["arguments"] = as_json(env_kwargs or {})
    with ExitStack() as stack:
        store = _Store(out, stack, resume)
        if resume and out:
            stored = Agent.load(out)
            require(stored.task == task, f"{out} was made with other settings: {stored.task}")
            planner, runs = planner or stored.planner, [out]
        practice = _start(world, runs, resume, detector, planner or "schema", seed)
        practice.task, episodes = task, practice.explorer.episodes
        try:
            _practise(practice, steps, until, deadline, store, callback, progress)
            agent = _finish(practice, method, seed)
        except BaseException as error:
            store.save(_agent(practice), episodes)
            if store.is_made:
                error.add_note(f"The run so far is in {out}; go on with --resume.")
            raise
        agent.result["run"] = out and str(out)
        store.save(agent, episodes)
        if test_episodes:
            agent.result |= agent.evaluate(world, test_episodes, goal=goal)
            agent.result["solved"] |= not steps and agent.result["success_rate"] > 0
            agent.result["test_steps"] = world.steps - agent.result["steps"]
            store.save(agent, [])
    return agent


class _Store:
    """The folder appears, whole, with the first save."""

    def __init__(self, out: str | Path | None, stack: ExitStack, resume: bool) -> None:
        self.out, self.stack, self.is_made = out, stack, bool(resume and Path(out or "").is_dir())
        if out is not None and self.is_made:
            stack.enter_context(locked(Path(out)))

    def save(self, agent: Agent, episodes: Sequence[Episode]) -> None:
        """The agent goes last, so it never counts steps whose episodes are not stored."""
        if self.out is None or not agent.shapes:
            return
        files = agent.schema.files() if agent.schema and episodes else {}
        if episodes:
            files[storage.EPISODES_FILE] = storage.as_bytes(*storage.store_episodes(episodes))
        files[storage.AGENT_FILE] = agent.as_bytes()
        if self.is_made:
            for name, content in files.items():
                write_atomically(Path(self.out, name), content)
        else:
            create_folder(self.out, files)
            self.stack.enter_context(locked(Path(self.out)))
            self.is_made = True


def _start(
    world: World,
    runs: list[str | Path],
    resume: bool,
    kind: detect.Kind,
    planner: Planner,
    seed: int,
) -> Practice:
    """An earlier run lends its episodes, detector and options, until they prove wrong."""
    agents = [Agent.load(run) for run in runs]
    world.steps = agents[0].result["steps"] if resume else 0
    practice = Practice(explorer := Explorer(world, kind, seed + world.steps), planner)
    if not agents:
        return practice
    for agent in agents:
        agent.require_fit(parts_of(world.env.reset(seed=0)[0]))
        require(
            agent.options.weights.heads.shape[2] == world.actions,
            "the earlier run had other actions",
        )
    # The first run goes last, as the latest episodes count most.
    stored = [
        storage.fetch_episodes(*storage.read(Path(run, storage.EPISODES_FILE)))
        for run in runs[::-1]
    ]
    first, episodes = agents[0], [episode for own in stored for episode in own]
    explorer.options.restore(*first.options.stored())
    explorer.recall(episodes, first.detector, MERGING_UPDATES * (len(runs) > 1))
    practice.inherited = len(episodes) * (not resume)
    practice.belief.since = {
        name: i + len(episodes) - len(stored[-1]) for name, i in first.since.items()
    }
    last_steps = first.outlines[0].parents.get(SUCCESS, ())
    practice.trusted = {*first.options.durations, *last_steps, SUCCESS}
    if resume:
        practice.curve, practice.changes = first.curve, first.result["changes"]
        practice.predictions = first.result["probes"]
    return practice


def _practise(
    practice: Practice,
    steps: int,
    until: float | None,
    deadline: float,
    store: _Store,
    callback: Callable[[Agent], bool | None] | None,
    progress: bool,
) -> None:
    reported = 0
    explorer, saved, console = practice.explorer, time.monotonic(), Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=not (progress and console.is_terminal)
    ) as bar:
        task = bar.add_task("", total=steps)
        while explorer.world.steps < steps and not (explorer.is_full or practice.is_done(until)):
            practice.episode(steps - explorer.world.steps)
            state = (
                f"{len(explorer.detector.names)} events, {practice.success_rate(20):.0%} success"
            )
            bar.update(task, completed=explorer.world.steps, description=state)
            if time.monotonic() > deadline:
                break
            if callback and explorer.world.steps > 1.1 * reported + 100:
                reported = explorer.world.steps
                practice.update_belief()
                if callback(_agent(practice)):
                    break
            if time.monotonic() > saved + CHECKPOINT_SECONDS:
                store.save(_agent(practice), explorer.episodes)
                saved = time.monotonic()


def _agent(practice: Practice) -> Agent:
    explorer = practice.explorer
    seen = explorer.episodes[0].observations if explorer.episodes else {}
    hits = [(chance > 0.5) == has_won for _, chance, has_won in practice.predictions]
    return Agent(
        explorer.detector,
        explorer.options,
        practice.belief.outlines,
        practice.planner,
        dict(explorer.counts),
        practice.avoided,
        {name: list(part.shape[1:]) for name, part in seen.items()},
        explorer.world.first_action,
        practice.curve,
        practice.belief.since,
        practice.task,
        {
            "solved": practice.has_succeeded(),
            "steps": explorer.world.steps,
            "changes": practice.changes,
            "probes": practice.predictions,
            "probes_predicted": float(np.mean(hits)) if hits else None,
        },
    )


def _finish(practice: Practice, method: Method, seed: int) -> Agent:
    explorer = practice.explorer
    if not explorer.detector.names:
        explorer.detect()
    practice.update_belief()
    agent = _agent(practice)
    if explorer.world.steps and not agent.result["solved"]:
        warnings.warn(f"no episode succeeded in {explorer.world.steps:,} steps", stacklevel=3)
    if explorer.counts:
        log = telling(explorer.log, max(agent.since.values(), default=0))
        log = log if log.present[:, -1].any() else telling(explorer.log)
        agent.schema = schema = fit(log, method, Budget(None, POSTERIOR_STEPS), seed, "gates")
        if hasattr(explorer.detector, "attention"):
            schema.pictures = detect.portraits(explorer.detector, explorer.episodes)[0]
        # After a change, the agent's own posterior reads more episodes than one log can hold.
        if not agent.since:
            picks = np.random.default_rng(seed).choice(len(schema.weights), 16, p=schema.weights)
            agent.outlines = [
                outline_of(schema.events, g, schema.is_any(g)) for g in schema.graphs[picks]
            ]
    return agent

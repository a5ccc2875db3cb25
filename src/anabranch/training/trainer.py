"""A training step is propose, score, update."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from anabranch import cluster
from anabranch.arrays import (
    STOP,
    Array,
    Saved,
    flatten,
    head,
    namespace,
    nest,
    release_memory,
    section,
    unflatten,
)
from anabranch.errors import InputError, require
from anabranch.evaluation.evaluator import Evaluator, Snapshot
from anabranch.evaluation.recall import Recall
from anabranch.graphs.build import as_graph
from anabranch.graphs.calls import Workers
from anabranch.graphs.check import check_quickly
from anabranch.graphs.ledger import Ledger
from anabranch.graphs.listing import log_size
from anabranch.graphs.scorer import Scorer
from anabranch.policies.model import Params
from anabranch.sampling.memory import Memory
from anabranch.sampling.replay import Replay
from anabranch.sampling.sources import Context
from anabranch.sampling.trajectories import Trajectories, concatenate
from anabranch.sampling.walks import Walker
from anabranch.training import devices, pace, parts, recipes
from anabranch.training.config import Config
from anabranch.training.data import Data, scored_states
from anabranch.training.learner import Learner, LearnerState, Scores, Stats
from anabranch.training.optimizers import optimizer
from anabranch.training.recent import Recent
from anabranch.training.sampler import Sampler

# The most steps in one compiled call. The memory is trimmed only at multiples of it.
BLOCK = 32
# XLA leaves half of an AVX-512 register unused unless it is told.
WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}


class Record(NamedTuple):
    """The trajectories of some steps."""

    ends: Int[Array, "steps batch state"]
    length: Int[Array, "steps batch"]
    on_policy: Bool[Array, "steps batch"]
    log_reward: Float[Array, "steps batch"]
    loss: Float[Array, "steps batch"]
    log_weight: Float[Array, "steps batch"]


class Trainer:
    """Holds all that changes in training. How steps are grouped into calls never affects it."""

    def __init__(
        self, env: Any, *, data: Data | None = None, ledger: Ledger | None = None, **options: Any
    ) -> None:
        self.env, self.graph = env, as_graph(env)
        given = Config.of(**options)
        check_quickly(self.graph)
        self.log_size = log_size(self.graph)
        config: Any = recipes.resolve(given, env, self.graph, self.log_size)
        self.config = config
        self.scorer = Scorer(
            self.graph,
            config.reward_temperature,
            config.reward_calls,
            Workers(config.workers, config.address),
            ledger,
            data is not None,
        )
        objective, reads = parts.build_objective(config)
        self.model = parts.build_model(config, self.graph, edge_flows="log_inflow" in reads)
        require(
            self.model.has_flow or "log_flow" not in reads,
            "the objective needs a log-flow, and the policy gives none: "
            "add a flow head, or use the objective tb",
        )
        self.scores_states = "state_log_reward" in reads
        require(
            not self.scores_states or np.all(self.graph.masks(self.graph.roots).legal[:, STOP]),
            "this objective needs every state to be able to stop; use db",
        )
        self.evaluator = Evaluator(self.model, self.scorer, has_flows="log_flow" in reads)
        self.is_fused = self.model.compiled and self.scorer.is_fused
        mesh = devices.mesh_for(config, self.model.network.compiled, self.is_fused)
        self._spread, self.is_first = self.model.over(mesh), devices.is_first(config.devices)
        if config.address is not None:
            cluster.join(config.address)
        self.learner = Learner(
            self._spread,
            objective,
            optimizer(config.optimizer, config.learning_rate, config.decay_steps),
            log_size=self.log_size,
            side_flow=config.search_mix > 0,
            center=config.center,
            average=config.average,
        )
        self.sources = parts.build_sources(config, self.model, self.scorer)
        replays = isinstance(self.sources[-1][0], Replay)
        self._is_paced = replays and config.reward_calls is not None and not self.scores_states
        self.memory = Memory(self.graph.roots.shape[1])
        self.data: Saved = {}
        if data is not None:
            self.data = scored_states(self.graph, data)
            self.scorer.give(**self.data)
            self.memory.add(self.data["states"], self.scorer(self.data["states"]))
        self.recent = Recent()
        self.state = self.learner.init()
        self.steps = 0
        self.key = jax.random.key_data(jax.random.key(config.seed))
        self._propose = self.model.fuse(self._mix)
        self._update = self.model.fuse(self.learner.update)
        self._block = jax.jit(self.fused_steps, compiler_options=WIDE_VECTORS)

    @property
    def params(self) -> Params:
        """Those to sample with."""
        return self._here(self.state.params if self.state.average is None else self.state.average)

    def _here(self, params: Params) -> Params:
        """Searches and evaluation use one device, so they need no other process."""
        return params if self._spread is self.model else jax.device_get(params)

    def sampler(self) -> Sampler:
        return Sampler(self.evaluator, self.snapshot(), self.config.seed)

    def snapshot(self) -> Snapshot:
        if not self.config.recall:
            return Snapshot(self.params)
        return Snapshot(
            self.params, Recall(self.graph, self.memory.states, self.memory.log_rewards)
        )

    @property
    def reward_calls(self) -> int:
        # A search under way is still counting its calls, and this waits for it.
        self._held()
        return self.scorer.calls

    def warm_up(self) -> None:
        """Compiles what a step needs, so that it is not timed as training."""
        plans, _ = self.plans()
        release_memory()
        if self.is_fused:
            jax.block_until_ready(self._block(self.state, plans, self.key, np.int32(0)))
        else:
            batch = self._propose(self.state.params, plans, self.key, np.int32(self.steps))
            every = np.zeros(batch.actions.shape, np.float32)
            self._update(
                self.state, batch, Scores(every[:, 0], every if self.scores_states else None)
            )
        release_memory()

    def step(self) -> float:
        """Takes one training step, and returns its loss."""
        return float(self.advance(1).loss.mean())

    def propose(self) -> Trajectories:
        """The batch that the next step would train on."""
        batch = self._propose(self.state.params, self.plans()[0], self.key, np.int32(self.steps))
        return Trajectories(*map(np.array, batch))

    def update(self, batch: Trajectories) -> float:
        """Scores any trajectories, takes a step on them, and returns its loss."""
        state, record = self._train_on(self.state, batch)
        return float(self._commit(state, _stacked([record])).loss.mean())

    def loss(self, batch: Trajectories) -> float:
        return float(np.mean(self._train_on(self.state, batch)[1].loss))

    def advance(self, most: int) -> Record:
        """Takes from one to `most` steps. Raises BudgetSpent at one that cannot be paid for."""
        plans, lasting = self.plans()
        count = min(most, lasting)
        if not self.is_fused:
            return self._host_steps(plans, count)
        state, record = self._block(self.state, plans, self.key, np.int32(count))
        return self.take(state, record, count)

    def take(self, state: LearnerState, record: Record, count: int) -> Record:
        """Accepts what `fused_steps` gave."""
        record = head(record, count)
        calls = record.length.sum() if self.scores_states else record.length.size
        self.scorer.count(np.concatenate(record.ends), record.log_reward.ravel(), calls)
        return self._commit(state, record)

    def plans(self) -> tuple[list[Any], int]:
        """Each source's plan, and how many steps one call may take with them."""
        if self._is_paced:
            pace.allow(self.scorer, self.steps)
        walker, step = Walker(self.model, self._here(self.state.params)), self.steps
        planned = [
            source.plan(
                Context(step, [self.config.seed, i], walker, self.scorer, self.memory), count
            )
            for i, (source, count) in enumerate(self.sources)
        ]
        return [plan for plan, _ in planned], min(
            BLOCK - step % BLOCK, *(steps for _, steps in planned)
        )

    def _mix(self, params: Params, plans: list[Any], key: Array, step: Array) -> Trajectories:
        walker, key = Walker(self._spread, params), jax.random.wrap_key_data(key)
        return concatenate(
            [
                source.propose(walker, jax.random.fold_in(key, step * len(plans) + i), count, plan)
                for i, ((source, count), plan) in enumerate(zip(self.sources, plans, strict=True))
            ]
        )

    def _score(self, batch: Trajectories) -> Scores:
        traced = namespace(batch.states) is not np
        if not self.scores_states:
            ends = batch.ends
            return Scores(self.scorer.traced(ends) if traced else np.float32(self.scorer(ends)))
        visited = np.arange(batch.actions.shape[1]) < batch.length[:, None]
        rewards: Array
        if traced:
            rewards = jnp.where(visited, jax.vmap(self.scorer.traced)(batch.states), 0)
        else:
            rewards = np.zeros(visited.shape, np.float32)
            rewards[visited] = self.scorer(batch.states[visited])
        return Scores(rewards[np.arange(len(rewards)), batch.length - 1], rewards)

    def _train_on(self, state: LearnerState, batch: Trajectories) -> tuple[LearnerState, Record]:
        on_host = Trajectories(*map(np.asarray, batch))
        scores = self._score(on_host)
        state, stats = self._update(state, batch if self.model.compiled else on_host, scores)
        return state, _record(on_host, scores, stats)

    def _host_steps(self, plans: list[Any], count: int) -> Record:
        """Only scoring waits for the device. If it fails, the steps before it are kept."""
        state, records = self.state, []
        try:
            for step in np.arange(self.steps, self.steps + count, dtype=np.int32):
                batch = self._propose(state.params, plans, self.key, step)
                if self._is_paced:
                    batch = pace.hold_back(self.scorer, int(step), batch)
                state, record = self._train_on(state, batch)
                records.append(record)
        finally:
            if records:
                taken = self._commit(state, _stacked(records))
        return taken

    def fused_steps(self, state: LearnerState, plans: list[Any], key: Array, count: Array) -> Any:
        def one_step(i: Array, carry: tuple[LearnerState, Record]) -> tuple[LearnerState, Record]:
            state, records = carry
            batch = self._mix(state.params, plans, key, state.step)
            scores = self._score(batch)
            state, stats = self.learner.update(state, batch, scores)
            record = _record(batch, scores, stats)
            return state, jax.tree.map(lambda every, one: every.at[i].set(one), records, record)

        shape = BLOCK, self.config.batch_size
        ends = jnp.zeros((*shape, self.graph.roots.shape[1]), jnp.int32)
        empty = Record(ends, *(jnp.zeros(shape, t) for t in ("i", "?", "f", "f", "f")))
        return jax.lax.fori_loop(0, count, one_step, (state, empty))

    def _commit(self, state: LearnerState, record: Record) -> Record:
        if not np.isfinite(record.loss).all():
            raise InputError(
                f"the loss is not finite after step {self.steps}: check the environment with "
                "`anabranch check`, or lower the learning rate"
            )
        self.state, self.steps = state, self.steps + len(record.loss)
        ends = record.ends.reshape(record.loss.size, -1)
        self.memory.add(ends, record.log_reward.ravel(), record.loss.ravel())
        self.recent.add(record, self.graph.condition(ends))
        if self.steps % BLOCK == 0:
            self.memory.trim()
        if self.graph.is_crowded():
            held = [rows for name, rows in self._held().items() if name.endswith("states")]
            held += [self.data["states"]] if self.data else []
            self.graph.retain(np.concatenate(held))
        return record

    def _held(self) -> Saved:
        held = nest("memory", self.memory.save()) | nest("recent", self.recent.save())
        for i, (source, _) in enumerate(self.sources):
            held |= nest(f"source{i}", source.save())
        return held

    def save(self) -> Saved:
        held = {
            k: self.graph.store(v) if k.endswith("states") else v for k, v in self._held().items()
        }
        calls = np.array([self.scorer.fused_calls, self.scorer.used])
        return held | flatten(self.state, "learner") | {"calls": calls}

    def restore(self, saved: Saved) -> None:
        saved = {k: self.graph.fetch(v) if k.endswith("states") else v for k, v in saved.items()}
        self.state = unflatten(self.state, "learner", saved)
        self.steps = int(self.state.step)
        self.scorer.fused_calls, self.scorer.used = saved["calls"].tolist()
        self.recent.restore(section("recent", saved))
        self.memory.restore(section("memory", saved))
        for i, (source, _) in enumerate(self.sources):
            source.restore(section(f"source{i}", saved))


def _record(batch: Trajectories, scores: Scores, stats: Stats) -> Record:
    return Record(batch.ends, batch.length, batch.on_policy, scores.log_reward, *stats)


def _stacked(records: list[Record]) -> Record:
    return Record(
        *(np.array([np.asarray(x) for x in field]) for field in zip(*records, strict=True))
    )

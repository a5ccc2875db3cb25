"""The workload in gfnx, with the whole loop compiled and nothing logged.

The gfnx package has environments and rollouts; its losses live in scripts outside the package.
These losses do the work that those scripts do: DB runs the network on both ends of each
transition, and SubTB sums each subtrajectory under a mask. "subtb-sums" uses running sums instead.
"""

import equinox as eqx
import gfnx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import workload as w
from gfnx.environment.sequence import (
    AutoregressiveSequenceEnvironment,
    FixedAutoregressiveSequenceEnvironment,
)


class Reward:
    def __init__(self, function):
        self.log_reward = lambda state, params: function(state)

    def init(self, key, state):
        return None


def environment(task):
    """The environment, and the network's input for one observation."""
    if task in w.GRIDS:
        return gfnx.HypergridEnvironment(
            gfnx.HardHypergridRewardModule(), w.DIMS, w.GRIDS[task]
        ), jnp.ravel
    if task == "sequences":
        reward = Reward(
            lambda s: (jax.nn.one_hot(s.tokens, w.LETTERS) * w.LETTER_SCORES).sum((1, 2))
        )
        n = w.LETTERS
        env = FixedAutoregressiveSequenceEnvironment(
            reward, w.LENGTH, n, n + 3, pad_token=n, bos_token=n + 1, eos_token=n + 2
        )
        return env, lambda tokens: jax.nn.one_hot(tokens[1:], n + 1).ravel()
    if task == "peptides":
        n = w.ACIDS
        reward = Reward(lambda s: w.peptide_score(s.tokens < n, s.tokens == 0))
        env = AutoregressiveSequenceEnvironment(
            reward, w.PEPTIDE, n, n + 3, pad_token=n, bos_token=n + 1, eos_token=n + 2
        )
        return env, lambda tokens: jax.nn.one_hot(jnp.minimum(tokens[1:], n), n + 1).ravel()
    if task == "ising":

        def log_weight(state):
            spins = (2.0 * state.state - 1).reshape(-1, w.ISING_SIZE, w.ISING_SIZE)
            return w.COUPLING * (spins * (jnp.roll(spins, 1, 1) + jnp.roll(spins, 1, 2))).sum(
                (1, 2)
            )

        env = gfnx.IsingEnvironment(Reward(log_weight), w.ISING_SIZE**2)
        return env, lambda spins: jnp.where(spins < 0, 0, 2.0 * spins - 1)
    reward = Reward(lambda s: (s.adjacency_matrix * w.EDGE_SCORES).sum((1, 2)))
    return gfnx.DAGEnvironment(reward, w.NODES), lambda edges: jnp.float32(edges).ravel()


def chosen(logits, invalid, action):
    log_probs = jax.nn.log_softmax(gfnx.utils.mask_logits(logits, invalid))
    return jnp.take_along_axis(log_probs, action[:, None], axis=1)[:, 0]


def subtrajectory_loss(log_ratio, log_flow, real, running_sums):
    time = len(log_ratio)
    first, last = np.triu_indices(time + 1, 1)
    if running_sums:
        sums = jnp.append(0, jnp.cumsum(log_ratio))
        between = sums[last] - sums[first]
    else:
        inside = (first[:, None] <= jnp.arange(time)) & (jnp.arange(time) < last[:, None])
        between = (inside * log_ratio).sum(axis=1)
    weights = real[last - 1] * w.LAMBDA ** (last - first)
    return (weights * (log_flow[first] + between - log_flow[last]) ** 2).sum() / weights.sum()


def build(task, objective, batch_size, seed=0):
    env, features = environment(task)
    env_params = env.init(jax.random.key(0))
    actions, slots = env.action_space.n, env.backward_action_space.n
    inputs = features(env.reset(1, env_params)[0][0]).size
    mlp = eqx.nn.MLP(inputs, actions + slots + 1, w.WIDTH, w.DEPTH, key=jax.random.key(seed))
    weights, rest = eqx.partition(mlp, eqx.is_array)
    optimizer = optax.partition({0: optax.adam(w.RATE), 1: optax.adam(w.LOG_Z_RATE)}, (0, 1))

    def network(weights, observations):
        return jax.vmap(lambda obs: eqx.combine(weights, rest)(features(obs)))(observations)

    def loss(params, walks):
        weights, log_z = params
        edges = gfnx.utils.split_traj_to_transitions(walks)
        if objective == "db":
            here, there = network(weights, edges.obs), network(weights, edges.next_obs)
        else:
            out = jax.vmap(network, (None, 0))(weights, walks.obs)
            here, there = (x.reshape(-1, out.shape[-1]) for x in (out[:, :-1], out[:, 1:]))
        slot = env.get_backward_action(edges.state, edges.action, edges.next_state, env_params)
        log_pf = chosen(
            here[:, :actions], env.get_invalid_mask(edges.state, env_params), edges.action
        )
        no_parent = env.get_invalid_backward_mask(edges.next_state, env_params)
        log_pb = chosen(there[:, actions:-1], no_parent, slot)
        if task == "dags":
            # gfnx masks the one backward action of a finished DAG as it does the others.
            log_pb = jnp.where(edges.done, 0, log_pb)
        log_ratio = jnp.where(edges.pad, 0, log_pf - log_pb - edges.log_gfn_reward)
        if objective == "db":
            excess = here[:, -1] + log_ratio - jnp.where(edges.done, 0, there[:, -1])
            return jnp.square(jnp.where(edges.pad, 0, excess)).sum() / (~edges.pad).sum()
        log_ratio = log_ratio.reshape(batch_size, -1)
        if objective == "tb":
            return jnp.square(log_z + log_ratio.sum(axis=1)).mean()
        log_flow = jnp.where(walks.pad, 0, out[..., -1])
        losses = jax.vmap(subtrajectory_loss, (0, 0, 0, None))
        return losses(log_ratio, log_flow, ~walks.pad[:, :-1], objective == "subtb-sums").mean()

    def policy(key, observations, weights):
        return network(weights, observations)[:, :actions], {}

    def step(_, carry):
        (params, moments, key), length = carry
        key, walk_key = jax.random.split(key)
        walks, info = gfnx.utils.forward_rollout(
            walk_key, batch_size, policy, params[0], env, env_params
        )
        updates, moments = optimizer.update(jax.grad(loss)(params, walks), moments)
        state = optax.apply_updates(params, updates), moments, key
        return state, length + info["trajectory_length"].mean()

    params = weights, jnp.zeros(())
    train = jax.jit(lambda state, steps: jax.lax.fori_loop(0, steps, step, (state, 0.0)))
    state = params, optimizer.init(params), jax.random.key(seed)

    def advance(steps):
        nonlocal state
        state, lengths = train(state, steps)
        return float(lengths) / steps

    return advance


if __name__ == "__main__":
    w.serve(build)

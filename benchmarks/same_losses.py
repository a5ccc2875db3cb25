"""Our losses against torchgfn's, on its batch and outputs: python benchmarks/same_losses.py"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import workload as w
from rivals import run_script

import anabranch as ab
from anabranch.sampling.trajectories import Trajectories

SIZE = 8


class LookUp(eqx.Module):
    outputs: jax.Array

    def __call__(self, features):
        return self.outputs[tuple(features.argmax(axis=1))]


def as_batch(paths):
    time = w.DIMS * (SIZE - 1) + 1
    states = np.array([path + path[-1:] * (time - len(path)) for path in paths], np.int32)
    moves = np.diff(states, axis=1, append=states[:, -1:])
    actions = np.where(moves.any(axis=2), moves.argmax(axis=2), -1)
    length = np.array([len(path) for path in paths])
    return Trajectories(states, actions, np.roll(actions, 1, axis=1), length, length < 0)


for objective, theirs in run_script("torchgfn", "torchgfn_losses.py", {}).items():
    policy = LookUp(jnp.array(theirs["outputs"]).reshape(*[SIZE] * w.DIMS, -1))
    env = ab.envs.Hypergrid(w.DIMS, SIZE)
    trainer = ab.Trainer(env, recipe="on-policy", objective=objective, policy=policy)
    ours = trainer.loss(as_batch(theirs["paths"]))
    print(f"{objective:9} ours {ours:.6f}  torchgfn {theirs['loss']:.6f}")
    np.testing.assert_allclose(ours, theirs["loss"], rtol=1e-5)

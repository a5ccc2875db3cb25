"""A new objective, trained one step at a time."""

import optax

import anabranch as ab


def robust_trajectory_balance(steps):
    """Trajectory balance under a Huber loss: one number for each trajectory."""
    forward = steps.log_z + steps.log_pf.sum(axis=1)
    backward = steps.log_reward + steps.log_pb.sum(axis=1)
    return optax.huber_loss(forward, backward)


env = ab.envs.Hypergrid(dims=2, size=8, reward="cosine")
trainer = ab.Trainer(env, objective=robust_trajectory_balance, seed=0)
for step in range(600):
    loss = trainer.step()
    if step % 200 == 0:
        print(f"step {step}: loss {loss:.4f}")

sampler = trainer.sampler()
print(f"exact TV {sampler.evaluate()['tv']:.3f}")

import jax
import numpy as np
import pytest
from support import SubsetsWithParents, grid, total_variation

import anabranch as ab
from anabranch.policies.network import as_network

torch = pytest.importorskip("torch")


def network(shapes, key, dropout=0.0):
    return torch.nn.Sequential(
        torch.nn.Flatten(),
        torch.nn.Linear(int(np.prod(shapes.features)), 32),
        torch.nn.ReLU(),
        torch.nn.Dropout(dropout),
        torch.nn.Linear(32, shapes.outputs),
    )


@pytest.mark.parametrize("objective", ["subtb", "fm"])
def test_the_same_weights_take_the_same_steps_in_both_frameworks(objective):
    options = {"recipe": "on-policy", "objective": objective}
    ours = ab.Trainer(grid(), width=32, depth=1, **options)
    module = network(ours.graph.shapes, None)
    for dense, linear in zip(ours.sampler().policy.layers, [module[1], module[4]], strict=True):
        linear.weight.data = torch.tensor(
            np.array(jax.jacobian(dense)(np.zeros(linear.in_features)))
        )
        linear.bias.data = torch.tensor(np.array(dense.bias))
    theirs, batch = ab.Trainer(grid(), policy=module, **options), ours.propose()
    losses = [[trainer.update(batch) for _ in range(5)] for trainer in (ours, theirs)]
    np.testing.assert_allclose(*losses, rtol=1e-4)
    assert losses[0][-1] < losses[0][0]


def test_both_passes_see_the_same_dropout(monkeypatch):
    monkeypatch.setattr("anabranch.policies.torch_bridge.MICRO_BATCH", 7)
    bridge = as_network(
        torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(9, 1, bias=False))
    )
    features, state = np.ones((30, 9), np.float32), torch.get_rng_state()
    outputs = bridge.bind(bridge.weights, features, seed=3)
    (gradient,) = bridge.pull_back(bridge.weights, features, np.ones_like(outputs), seed=3)
    assert outputs.std() > 0 and torch.equal(state, torch.get_rng_state())
    assert (gradient * bridge.weights[0]).sum() == pytest.approx(outputs.sum(), rel=1e-4)


def test_a_torch_policy_learns_a_python_environment_with_search_and_resumes(tmp_path):
    env = SubsetsWithParents("abc")
    options = {"policy": network, "search_mix": 0.25, "search_budget": 32}
    whole = ab.train(env, steps=200, **options)
    assert total_variation(whole, env.everything(), list(map(env.truth, env.everything()))) < 0.04
    ab.train(env, steps=90, out=tmp_path, **options)
    ab.resume(tmp_path, env=env, policy=network, steps=200)
    loaded = ab.load(tmp_path, env=env, policy=network)
    assert all(map(torch.equal, loaded.policy.parameters(), whole.policy.parameters()))

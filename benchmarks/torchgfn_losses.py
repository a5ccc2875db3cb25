"""Runs in torchgfn's environment: one batch, its network's outputs, and each loss on them."""

import json

import torch
import workload as w
from with_torchgfn import parts

SIZE = 8
found = {}
for objective in ("db", "db-stop", "subtb", "tb", "variance", "fm"):
    torch.manual_seed(0)
    env, model, heads = parts(SIZE, objective)
    with torch.no_grad():
        for head in heads:
            head.last_layer.weight.mul_(5)
        walks = model.sample_trajectories(env, 64, epsilon=0.5)
        loss = model.loss(env, model.to_training_samples(walks))
        points = torch.cartesian_prod(*[torch.arange(SIZE)] * w.DIMS)
        features = torch.nn.functional.one_hot(points).flatten(1).float()
        found[objective] = {
            "loss": loss.item(),
            "paths": [
                walks.states.tensor[:n, i].tolist() for i, n in enumerate(walks.terminating_idx)
            ],
            "outputs": torch.cat([head(features) for head in heads], dim=1).tolist(),
        }
print(json.dumps(found))

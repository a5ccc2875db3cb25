"""A PyTorch module as a policy.

It computes its outputs without gradients, gets the objective's gradient with respect to them from
JAX, and propagates that back in micro-batches. So no loss or optimiser is written twice.
"""

import copy
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import jax
import numpy as np
import torch

from anabranch.policies.network import Features, Network, Weights, seeded

MICRO_BATCH = 512


class TorchNetwork(Network):
    compiled = False

    def __init__(self, module: torch.nn.Module) -> None:
        self._module = copy.deepcopy(module)
        self._parameters = [p for p in self._module.parameters() if p.requires_grad]
        self.weights = [_to_numpy(parameter) for parameter in self._parameters]
        self._like = next(self._module.parameters(), torch.zeros(()))
        self._loaded: Weights | None = None

    def _load(self, weights: Weights) -> None:
        if weights is not self._loaded:
            with torch.no_grad():
                for parameter, weight in zip(self._parameters, weights, strict=True):
                    parameter.copy_(torch.from_numpy(np.array(weight)))
            self._loaded = weights

    def _passes(self, features: Features, seed: int | None) -> Iterator[tuple[slice, Any]]:
        """The outputs of each micro-batch. One seed gives both passes the same dropout."""
        self._module.train(seed is not None)
        for layer in self._module.modules():
            # A state's outputs must not depend on the rest of its batch.
            if hasattr(layer, "running_mean"):
                layer.eval()
        inputs = torch.from_numpy(np.array(features)).to(self._like)
        with nullcontext() if seed is None else seeded(int(seed)):
            for start in range(0, len(inputs), MICRO_BATCH):
                rows = slice(start, start + MICRO_BATCH)
                yield rows, self._module(inputs[rows])

    def bind(self, weights: Weights, features: Features, seed: int | None = None) -> Any:
        self._load(weights)
        with torch.no_grad():
            parts = [jax.tree.map(_to_numpy, out) for _, out in self._passes(features, seed)]
        return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)

    def apply(self, bound: Any, features: Features) -> Any:
        return bound

    def pull_back(self, weights: Weights, features: Features, gradient: Any, seed: int) -> Weights:
        self._load(weights)
        self._module.zero_grad()
        gradients = [torch.from_numpy(np.array(leaf)) for leaf in jax.tree.leaves(gradient)]
        for rows, outputs in self._passes(features, seed):
            pairs = zip(jax.tree.leaves(outputs), gradients, strict=True)
            torch.stack([(out * grad[rows].to(out)).sum() for out, grad in pairs]).sum().backward()
        return [_to_numpy(p.grad if p.grad is not None else 0 * p) for p in self._parameters]

    def module(self, weights: Weights) -> torch.nn.Module:
        self._load(weights)
        return copy.deepcopy(self._module).eval()


def _to_numpy(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy().copy()

"""Any policy as weights and a batched function of them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from anabranch.arrays import Array
from anabranch.errors import InputError, require
from anabranch.formats.code import describe_failure
from anabranch.graphs.base import Shapes

Weights = list[Array]
Features = Float[Array, "n ..."]


class Heads(NamedTuple):
    forward: Float[Array, "n forward"]
    backward: Float[Array, "n backward"] | None
    log_flow: Float[Array, " n"] | None


class Network(Protocol):
    """A framework other than JAX runs in `bind`, and its outputs stand in for the weights."""

    compiled: bool
    lists_actions: bool = False  # it scores each state's own actions, and `apply` gives `Heads`
    weights: Weights  # the first ones

    def bind(self, weights: Weights, features: Features, seed: int | None = None) -> Any:
        """On the host. A seed asks for training mode."""
        return weights

    def apply(self, bound: Any, features: Features) -> Any:
        """Under compilation."""

    def pull_back(self, weights: Weights, features: Features, gradient: Any, seed: int) -> Weights:
        """From the gradient with respect to what `bind` gave, to that of the weights."""
        return gradient

    def module(self, weights: Weights) -> Any:
        """The policy with these weights."""

    def exports(self, weights: Weights) -> dict[str, bytes]:
        """Files for other programs to load."""
        return {}


class EquinoxNetwork(Network):
    compiled = True

    def __init__(self, module: Any) -> None:
        arrays, self._rest = eqx.partition(eqx.nn.inference_mode(module), eqx.is_inexact_array)
        leaves, self._structure = jax.tree.flatten(arrays)
        # Updates to 16-bit weights would round away, so those are kept in float32.
        self._dtypes = [jax.dtypes.canonicalize_dtype(leaf.dtype) for leaf in leaves]
        self.weights = [jnp.array(leaf, jnp.float32) for leaf in leaves]

    def module(self, weights: Weights) -> Any:
        leaves = [w.astype(dtype) for w, dtype in zip(weights, self._dtypes, strict=True)]
        return eqx.combine(jax.tree.unflatten(self._structure, leaves), self._rest)

    def apply(self, bound: Weights, features: Features) -> Any:
        return jax.vmap(self.module(bound))(features)


def is_torch(policy: Any) -> bool:
    return "torch" in sys.modules and isinstance(policy, sys.modules["torch"].nn.Module)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Fixes how PyTorch layers start, if PyTorch is in use, and leaves its generator as it was."""
    if "torch" not in sys.modules:
        yield
        return
    with sys.modules["torch"].random.fork_rng():
        sys.modules["torch"].manual_seed(seed)
        yield


def language_model(name: str, **options: Any) -> Any:
    require(
        all(map(find_spec, ("torch", "transformers", "peft"))),
        "a language model needs: pip install 'anabranch[llm]'",
    )
    from anabranch.policies.language import LanguageModel

    return LanguageModel(name, **options)


def as_network(policy: Any) -> Network:
    require(callable(policy), f"{policy!r} is not an Equinox or PyTorch module")
    if is_torch(policy):
        from anabranch.policies.torch_bridge import TorchNetwork

        return TorchNetwork(policy)
    return EquinoxNetwork(policy)


def as_heads(result: Any, shapes: Shapes) -> Heads:
    """A policy gives one vector, or (forward logits, backward logits or None, log-flow or None)."""
    if isinstance(result, Heads):
        return result
    expected = (
        f"a policy gives, for each state, a vector of {shapes.outputs} numbers, or a tuple of "
        f"{shapes.forward} forward logits, {shapes.backward} backward logits or None, "
        "and a log-flow or None"
    )
    found = jax.tree.map(lambda leaf: str(leaf.shape[1:]), result)
    if not isinstance(result, tuple | list):
        require(result.shape[1:] == (shapes.outputs,), f"{expected}; this gave {found}")
        result = result[:, : shapes.forward], result[:, shapes.forward : -1], result[:, -1]
    allowed: Any = [(shapes.forward,)], [(shapes.backward,)], [(), (1,)]
    require(
        len(result) == 3
        and result[0] is not None
        and all(x is None or x.shape[1:] in ok for x, ok in zip(result, allowed, strict=True)),
        f"{expected}; this gave {found}",
    )
    forward, backward, log_flow = jax.tree.map(jnp.float32, tuple(result))
    return Heads(forward, backward, None if log_flow is None else log_flow.ravel())


def try_out(network: Network, shapes: Shapes) -> Heads:
    """The shapes of the heads, with a fault in the policy as a short message."""
    features = np.zeros((2, *shapes.features), np.float32)
    try:
        bound = network.bind(network.weights, features)
        return jax.eval_shape(lambda: as_heads(network.apply(bound, features), shapes))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the policy failed on features of shape {shapes.features}: {describe_failure(error)}"
        ) from error

"""A policy on a graph: normalised probabilities and flows for batches of states."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.nn import logsumexp
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Bool, Float, Int

from anabranch.arrays import Array, States, namespace
from anabranch.errors import require
from anabranch.graphs.base import Graph, Masks, View, parents
from anabranch.policies.network import Features, Network, as_heads, try_out


class Params(NamedTuple):
    weights: Any
    log_z: Float[Array, " conditions"]
    objective: list[Array]  # an objective's own parameters
    flow_offset: Float[Array, " conditions"]  # not trained; it fits the scale of the reward


class Inputs(NamedTuple):
    view: View
    # For flow matching: the parent in each slot, and its action.
    parents: View | None = None
    parent_actions: Int[Array, " n*slots"] | None = None

    @property
    def features(self) -> Features:
        if self.parents is None:
            return self.view.features
        both = [self.view.features, self.parents.features]
        return namespace(*both).concatenate(both)


class Outputs(NamedTuple):
    forward_logits: Float[Array, "n actions+1"]  # not masked or normalised
    backward_logits: Float[Array, "n slots"]
    log_pf: Float[Array, "n actions+1"]
    log_pb: Float[Array, "n slots"]
    log_flow: Float[Array, " n"]  # plain log F, also where the network's own is forward-looking
    log_inflow: Float[Array, " n"]  # under flow matching; else 0
    energy: Float[Array, " n"]
    masks: Masks


def masked(logits: Float[Array, "n k"], mask: Bool[Array, "n k"]) -> tuple[Array, Array]:
    """Log-probabilities, -inf outside the mask, and each row's log-sum. Empty rows are harmless."""
    total = logsumexp(jnp.where(mask | ~mask.any(axis=1, keepdims=True), logits, -jnp.inf), axis=1)
    return jnp.where(mask, logits - total[:, None], -jnp.inf), total


def pick(values: Float[Array, "n k"], columns: Int[Array, " n"]) -> Float[Array, " n"]:
    """One column of each row. Unlike a gather, its gradient is not a slow scatter."""
    width = values.shape[1]
    return jnp.where(jnp.arange(width) == columns[:, None] % width, values, 0).sum(axis=1)


def _decoded(logits: Float[Array, "n width"], codes: Int[Array, "n k codes"]) -> Array:
    signed = jnp.concatenate([logits, -logits], axis=1)
    terms = jnp.take_along_axis(signed, codes.reshape(len(codes), -1).astype(jnp.int32), axis=1)
    return terms.reshape(codes.shape).sum(axis=2) * codes.shape[2] ** -0.5


class Model:
    def __init__(
        self,
        graph: Graph,
        network: Network,
        *,
        learn_backward: bool = True,
        forward_looking: bool = False,
        edge_flows: bool = False,
        temperature: float = 1.0,
    ) -> None:
        """With `edge_flows`, the forward logits are log F(s, s'), as flow matching wants."""
        require(
            graph.has_energy or not forward_looking,
            "forward-looking training needs an environment with `energy`; turn it off",
        )
        self.graph, self.network, self.temperature = graph, network, temperature
        self.learn_backward, self.forward_looking = learn_backward, forward_looking
        self.edge_flows = edge_flows
        self.compiled = graph.compiled and network.compiled
        self.has_flow = (
            edge_flows
            or network.lists_actions
            or try_out(network, graph.shapes).log_flow is not None
        )
        self._mesh: Mesh | None = None
        self._compile()

    def _compile(self) -> None:
        self._then = jax.jit(self._continue, static_argnums=0, inline=True)
        self.evaluate = self.fuse(partial(self.apply, backward=False), static_argnums=0)

    def on(self, graph: Graph) -> "Model":
        """The same policy, for the same space under other conditions."""
        names = "learn_backward", "forward_looking", "edge_flows", "temperature"
        return Model(graph, self.network, **{name: getattr(self, name) for name in names})

    def over(self, mesh: Mesh | None) -> "Model":
        """The same model, whose network gives each device a share of the states."""
        if mesh is None:
            return self
        other = copy.copy(self)
        other._mesh = mesh
        other._compile()
        return other

    def _place(self, arrays: Any, *axes: str) -> Any:
        if self._mesh is None:
            return arrays
        sharding = NamedSharding(self._mesh, PartitionSpec(*axes))
        return jax.lax.with_sharding_constraint(arrays, sharding)

    def fuse(self, function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        """One compiled call if everything is JAX; else the function itself, run from the host."""
        return jax.jit(function, **options) if self.compiled else function

    def inputs(self, states: States, backward: bool = True) -> Inputs:
        view = self.graph.view(states)
        if not (self.edge_flows and backward):
            return Inputs(view)
        parent_states, actions = parents(self.graph, states, view.masks.incoming)
        return Inputs(view, self.graph.view(parent_states), actions)

    def apply(
        self, then: Callable[..., Any], params: Params, states: States, *more: Any, backward: bool
    ) -> Any:
        """`then(outputs, *more)`, compiled with the network; `backward` says that it needs P_B."""
        inputs = self.inputs(states, backward)
        bound = params._replace(weights=self.network.bind(params.weights, inputs.features))
        return self._then(then, bound, inputs, *more)

    def _continue(self, then: Callable[..., Any], bound: Params, inputs: Inputs, *more: Any) -> Any:
        return then(self.outputs(bound, inputs), *more)

    def outputs(self, bound: Params, inputs: Inputs) -> Outputs:
        view, n = inputs.view, len(inputs.view.masks.legal)
        # All else is whole on every device, so that every process can read it.
        weights, features = self._place((bound.weights, inputs.features))
        found = self.network.apply(weights, self._place(features, "states"))
        heads = self._place(as_heads(found, self.graph.shapes))
        forward = self._forward_logits(heads.forward[:n], view)
        log_pf, log_outflow = masked(forward, view.masks.legal)
        backward = jnp.zeros(view.masks.incoming.shape)
        if inputs.parents is not None:
            edges = self._forward_logits(heads.forward[n:], inputs.parents)
            inflows = pick(edges, inputs.parent_actions) + self._shift(bound, inputs.parents)
            backward = inflows.reshape(backward.shape)
        elif self.learn_backward and heads.backward is not None and not self.edge_flows:
            codes = view.slot_codes
            backward = heads.backward if codes is None else _decoded(heads.backward, codes)
        log_pb, log_inflow = masked(backward, view.masks.incoming)
        log_flow = log_outflow if self.edge_flows else heads.log_flow
        return Outputs(
            forward,
            backward,
            log_pf,
            log_pb,
            (jnp.zeros(n) if log_flow is None else log_flow) + self._shift(bound, view),
            log_inflow if self.edge_flows else jnp.zeros(n),
            jnp.zeros(n) if view.energy is None else view.energy / self.temperature,
            view.masks,
        )

    def _forward_logits(self, logits: Float[Array, "n forward"], view: View) -> Array:
        if view.action_codes is None:
            return logits
        return jnp.concatenate([_decoded(logits[:, :-1], view.action_codes), logits[:, -1:]], 1)

    def _shift(self, params: Params, view: View) -> Float[Array, "#n"]:
        """From the network's flows to plain ones."""
        shift = params.flow_offset[0 if view.condition is None else view.condition]
        if self.forward_looking and view.energy is not None:
            return shift - view.energy / self.temperature
        return shift

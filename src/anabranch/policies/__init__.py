"""Networks that map one state's features to forward logits, backward logits and a log-flow."""

from anabranch.policies.graph_network import GraphNetwork
from anabranch.policies.mlp import MLP
from anabranch.policies.transformer import Transformer

__all__ = ["MLP", "GraphNetwork", "Transformer"]

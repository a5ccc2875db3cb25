"""One run on several devices, which may belong to several processes."""

from typing import Any

import jax
from jax.sharding import Mesh

from anabranch.errors import require


def spans_processes(devices: int) -> bool:
    return devices != 1 and jax.process_count() > 1


def is_first(devices: int) -> bool:
    """Of the processes that share a run, only the first writes its folder."""
    return not spans_processes(devices) or jax.process_index() == 0


def mesh_for(config: Any, is_jax: bool, is_fused: bool) -> Mesh | None:
    if config.devices == 1:
        return None
    there = jax.device_count()
    require(config.devices <= there, f"devices is {config.devices}, and JAX sees {there}")
    require(is_jax, "several devices need a JAX policy")
    if spans_processes(config.devices):
        require(config.devices == there, f"several processes use all {there} of their devices")
        require(
            is_fused and config.seconds is None,
            "several processes need a JAX environment and reward, and a budget of steps or none",
        )
    return Mesh(jax.devices()[: config.devices], ("states",))

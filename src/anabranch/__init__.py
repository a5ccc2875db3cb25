"""Sample discrete objects in proportion to a reward."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anabranch import envs, objectives, planning, policies, schemas
    from anabranch.api import check, load, resume, train, train_seeds, write_report
    from anabranch.campaigns import campaign
    from anabranch.design.campaign import Campaign
    from anabranch.errors import InputError
    from anabranch.experiments.reproduce import reproduce
    from anabranch.experiments.sweep import sweep
    from anabranch.inference.answer import infer
    from anabranch.inference.structure import structure
    from anabranch.planning.solving import plan
    from anabranch.report import plots
    from anabranch.training.explorer import Search
    from anabranch.training.sampler import Sampler
    from anabranch.training.trainer import Trainer

__all__ = [
    "Campaign",
    "InputError",
    "Sampler",
    "Search",
    "Trainer",
    "campaign",
    "check",
    "envs",
    "infer",
    "load",
    "objectives",
    "plan",
    "planning",
    "plots",
    "policies",
    "reproduce",
    "resume",
    "schemas",
    "structure",
    "sweep",
    "train",
    "train_seeds",
    "write_report",
]

# Imported on first use, so that `--help` and scoring processes need no JAX.
_MODULES = {
    "envs": "envs",
    "objectives": "objectives",
    "planning": "planning",
    "policies": "policies",
    "schemas": "schemas",
    "plots": "report.plots",
}
_HOMES = {
    "Campaign": "design.campaign",
    "campaign": "campaigns",
    "infer": "inference.answer",
    "structure": "inference.structure",
    "plan": "planning.solving",
    "reproduce": "experiments.reproduce",
    "sweep": "experiments.sweep",
    "InputError": "errors",
    "Sampler": "training.sampler",
    "Search": "training.explorer",
    "Trainer": "training.trainer",
} | dict.fromkeys(["check", "load", "resume", "train", "train_seeds", "write_report"], "api")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"anabranch.{_MODULES[name]}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"anabranch.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'anabranch' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

"""Phases 1 and 2 in an environment: explore to find the events, then probe their order."""

from numbers import Integral
from typing import Any

from anabranch.errors import require
from anabranch.schemas.acting.explorer import Explorer
from anabranch.schemas.acting.world import World
from anabranch.schemas.events.detect import Kind
from anabranch.schemas.events.episodes import SUCCESS, Episode
from anabranch.schemas.fitting import fit
from anabranch.schemas.probing import Design, probes
from anabranch.training.budget import Budget

PROBE_SHARE, PROBE_ROUNDS = 0.15, 4


def gather(
    world: World, steps: int, kind: Kind, design: Design, seed: int
) -> tuple[Any, list[Episode]]:
    """The detector and the episodes, from at most `steps` steps."""
    require(isinstance(steps, Integral) and steps > 0, "env_steps must be a positive whole number")
    explorer, probing = Explorer(world, kind, seed), int(PROBE_SHARE * steps) * (design != "none")
    while world.steps < steps - probing and not explorer.is_full:
        explorer.explore(steps - probing - world.steps)
    explorer.detect()
    for left in range(PROBE_ROUNDS, 0, -1) if explorer.detector.names and probing else ():
        end = world.steps + min(steps - world.steps, probing) // left
        draft = fit(explorer.log, "mcmc", Budget(None, 0), seed, "gates", validate=False)
        planned = [probe for probe in probes(draft, design) if probe[0] != SUCCESS]
        for withheld, goals in planned * 50:
            if world.steps >= end or explorer.is_full:
                break
            explorer.probe(withheld, goals, end - world.steps)
    return explorer.detector, explorer.episodes

"""Random Blocksworld problems."""

from itertools import pairwise

import numpy as np

from anabranch.errors import require
from anabranch.planning.task import Task
from anabranch.planning.wording import Wording

COLOURS = ["red", "green", "blue", "pink", "black", "white", "gold", "gray", "brown", "purple"]
DOMAIN = """(define (domain blocks)
  (:predicates (on ?top ?base) (ontable ?b) (clear ?b) (holding ?b) (handempty))
  (:action pick-up :parameters (?b)
    :precondition (and (handempty) (ontable ?b) (clear ?b))
    :effect (and (not (handempty)) (not (ontable ?b)) (not (clear ?b)) (holding ?b)))
  (:action put-down :parameters (?b)
    :precondition (holding ?b)
    :effect (and (not (holding ?b)) (handempty) (ontable ?b) (clear ?b)))
  (:action stack :parameters (?top ?base)
    :precondition (and (holding ?top) (clear ?base))
    :effect (and (not (holding ?top)) (not (clear ?base)) (handempty) (on ?top ?base) (clear ?top)))
  (:action unstack :parameters (?top ?base)
    :precondition (and (handempty) (on ?top ?base) (clear ?top))
    :effect (and (not (handempty)) (not (on ?top ?base)) (not (clear ?top))
                 (holding ?top) (clear ?base))))
"""
# Time grows with the tokens, and `on` and `holding` already tell the rest.
WORDING = Wording(
    "Goal: {goal}. Now: {state}. Missing: {unmet}. Next:",
    {"on": "{0} on {1}", "stack": "{0} on {1}", "put-down": "{0} on table"}
    | dict.fromkeys(["pick-up", "unstack"], "take {0}")
    | dict.fromkeys(["ontable", "clear", "handempty"], "")
    | dict(zip("abcdefghij", COLOURS, strict=True)),
)


def blocksworld(blocks: int = 4, instance: int = 0) -> Task:
    """Random towers to start from, and other towers to build."""
    require(2 <= blocks <= 100, "there must be from 2 to 100 blocks")
    require(instance >= 0, "the instance is a number from 0")
    rng = np.random.default_rng([blocks, instance])
    names = [chr(ord("a") + i) if blocks <= 26 else f"b{i}" for i in range(blocks)]

    def towers() -> list[np.ndarray]:
        return np.split(rng.permutation(names), 1 + np.flatnonzero(rng.random(blocks - 1) < 0.35))

    def stacked(towers: list[np.ndarray]) -> set[str]:
        return {f"(on {top} {base})" for tower in towers for base, top in pairwise(tower)}

    start, goal = towers(), set[str]()
    while goal <= stacked(start):
        goal = stacked(towers())
    facts = [*sorted(stacked(start)), *(f"(ontable {t[0]}) (clear {t[-1]})" for t in start)]
    return Task(
        DOMAIN,
        f"(define (problem blocks-{blocks}-{instance}) (:domain blocks)\n"
        f"  (:objects {' '.join(names)})\n  (:init (handempty) {' '.join(facts)})\n"
        f"  (:goal (and {' '.join(sorted(goal))})))\n",
    )

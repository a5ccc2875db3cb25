"""How a task reads to a language model."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from anabranch.errors import InputError, require
from anabranch.formats.pddl import Atom
from anabranch.formats.text import fill, read_text, read_toml
from anabranch.graphs.base import Choice, Choices
from anabranch.planning.graph import Place
from anabranch.planning.task import Task

Names = Mapping[str, str]
Identity = tuple[frozenset[Atom], ...]


@dataclass(frozen=True)
class Wording:
    """The template may use {fixed}, {goal}, {state}, {unmet} and {steps}.

    `phrases` holds an object's name, or a predicate's or action's words with {0}, {1}... for its
    arguments. An empty phrase leaves a predicate out.
    """

    template: str = (
        "Reach the goal in few steps.\nAlways true: {fixed}\nGoal: {goal}\nNow: {state}\n"
        "Missing: {unmet}\nNext action:"
    )
    phrases: Names = field(default_factory=dict)

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """A text file is the template; a TOML file has `template` and a table of `phrases`."""
        if Path(path).suffix.lower() != ".toml":
            return cls(read_text(path).removesuffix("\n"))
        try:
            wording = cls(**read_toml(path))
            words = [wording.template, *wording.phrases.values()]
        except (TypeError, AttributeError) as error:
            raise InputError(f"{path}: expected template and [phrases] ({error})") from error
        require(all(isinstance(x, str) for x in words), f"{path}: each entry must be text")
        return cls(wording.template, {k.lower(): v for k, v in wording.phrases.items()})

    def phrase(self, words: Atom, names: Names) -> str:
        own = [self.phrases.get(name, name) for name in (names.get(w, w) for w in words[1:])]
        if words[0] not in self.phrases:
            return " ".join([words[0], *own])
        return fill(self.phrases[words[0]], {str(i): name for i, name in enumerate(own)})

    def listed(self, atoms: Iterable[Atom], names: Names, denied: Collection[Atom] = ()) -> str:
        pairs = ((atom, self.phrase(atom, names)) for atom in atoms)
        return ", ".join(sorted("not " * (a in denied) + t for a, t in pairs if t)) or "nothing"

    def fields(self, task: Task, facts: int, names: Names) -> dict[str, str]:
        denied = task.problem.unwanted
        return {
            "fixed": self.listed(task.static, names),
            "goal": self.listed(task.problem.wanted | denied, names, denied),
            "state": self.listed(task.listed(facts), names),
            "unmet": self.listed(task.listed(task.unmet(facts)), names, denied),
        }


class Narrator:
    """Describes states in words. In training, it gives the objects each other's names."""

    def __init__(self, wording: Wording) -> None:
        self.wording, self.names = wording, dict[Task, Names]()

    def __call__(self, places: Sequence[Place], width: int) -> Choices:
        known = {place: self._choice(place) for place in set(places)}
        return Choices([known[place] for place in places], width)

    def _choice(self, place: Place) -> Choice:
        (env, state, actions), wording = place, self.wording
        names = self.names.get(env.task, {})
        fields = wording.fields(env.task, state.facts, names)
        prompt = fill(wording.template, fields | {"steps": str(env.horizon - state.steps)})
        texts = tuple(wording.phrase(env.task.actions[action].words, names) for action in actions)
        return Choice(prompt, texts, not actions)

    def shuffle(
        self, tasks: Iterable[Task], held_out: Collection[Identity], rng: np.random.Generator
    ) -> None:
        """No renamed task is one that is held out."""
        for task in tasks:
            groups = alike(task)
            tries = (
                {a: b for own in groups for a, b in zip(own, rng.permutation(own), strict=True)}
                for _ in range(64)
            )
            self.names[task] = next((n for n in tries if identity(task, n) not in held_out), {})


def alike(task: Task) -> list[list[str]]:
    """Groups of objects whose names can be swapped without misleading: the same kind of thing."""
    groups = defaultdict(list)
    named = {term for s in task.domain.schemas for atoms in s[2:] for a in atoms for term in a[1:]}
    for name, types in task.problem.objects.items():
        if name not in named:
            groups[types, frozenset(a[0] for a in task.static if a[1:] == (name,))].append(name)
    return list(groups.values())


def identity(task: Task, names: Names) -> Identity:
    return tuple(
        frozenset((atom[0], *(names.get(word, word) for word in atom[1:])) for atom in atoms)
        for atoms in (task.problem.start, task.problem.wanted, task.problem.unwanted)
    )

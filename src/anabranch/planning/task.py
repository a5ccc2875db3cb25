"""A problem with its actions grounded. A set of facts is one integer, with a bit for each atom."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool

from anabranch.errors import require
from anabranch.formats import pddl
from anabranch.formats.pddl import Atom, Problem, Schema
from anabranch.formats.text import read_text

MAX_OBJECTS, MAX_ACTIONS, MAX_BINDINGS = 256, 100_000, 3_000_000


class Action(NamedTuple):
    words: Atom  # its schema's name, then its arguments
    needs: int
    forbids: int
    adds: int
    deletes: int


def written(words: Atom) -> str:
    return f"({' '.join(words)})"


class Task:
    def __init__(self, domain: str, problem: str, *files: str) -> None:
        """From the text of a domain and of a problem. `files` name them in messages."""
        self.texts, self.problem = (domain, problem), pddl.parse(domain, problem, *files)
        own, self._tried = self.problem, 0
        self.name, self.domain = Path(files[1]).stem if files else own.name, own.domain
        require(len(own.objects) <= MAX_OBJECTS, f"{self.name} has over {MAX_OBJECTS} objects")
        self._changing = {a[0] for s in own.domain.schemas for a in (*s.adds, *s.deletes)}
        self.static = frozenset(atom for atom in own.start if atom[0] not in self._changing)
        self._bits: dict[Atom, int] = {}
        goals = self._mask(sorted(own.wanted)), self._mask(sorted(own.unwanted))
        self.wanted, self.unwanted = goals
        self._mask(sorted(own.start - self.static))
        self.actions: dict[str, Action] = {}
        for action in (a for schema in own.domain.schemas for a in self._ground(schema)):
            self.actions[written(action.words)] = action
            require(len(self.actions) <= MAX_ACTIONS, f"{self.name} has over 100,000 actions")
        self.atoms = list(self._bits)
        self.start = self._mask(filter(self._holds, self.atoms))
        self._tests = [
            (name, a.needs | a.forbids, a.needs)
            for name, a in self.actions.items()
            if not a.needs & a.forbids
        ]

    @classmethod
    def read(cls, domain: str | Path, problem: str | Path) -> Self:
        return cls(read_text(domain), read_text(problem), str(domain), str(problem))

    def legal(self, facts: int) -> list[str]:
        return [name for name, read, needs in self._tests if facts & read == needs]

    def apply(self, facts: int, action: str) -> int:
        """Deletes come before adds."""
        own = self.actions[action]
        return facts & ~own.deletes | own.adds

    def unmet(self, facts: int) -> int:
        return self.wanted & ~facts | self.unwanted & facts

    def share_met(self, facts: int) -> float:
        return 1 - self.unmet(facts).bit_count() / max((self.wanted | self.unwanted).bit_count(), 1)

    def flags(self, facts: int) -> Bool[np.ndarray, " atoms"]:
        packed = np.frombuffer(facts.to_bytes(len(self.atoms) // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, count=len(self.atoms), bitorder="little").view(bool)

    def listed(self, facts: int) -> list[Atom]:
        return [self.atoms[i] for i in np.flatnonzero(self.flags(facts))]

    def _holds(self, atom: Atom) -> bool:
        return atom[1] == atom[2] if atom[0] == "=" else atom in self.problem.start

    def _mask(self, atoms: Iterable[Atom]) -> int:
        return sum({1 << self._bits.setdefault(atom, len(self._bits)) for atom in atoms})

    def _ground(self, schema: Schema) -> Iterator[Action]:
        """A condition that no action changes is tested as soon as its parameters are bound."""
        fixed: list[list[tuple[Atom, bool]]] = [[] for _ in range(len(schema.types) + 1)]
        for atoms, holds in ((schema.needs, True), (schema.forbids, False)):
            for atom in (atom for atom in atoms if atom[0] not in self._changing):
                last = max((term for term in atom if isinstance(term, int)), default=-1)
                fixed[last + 1].append((atom, holds))
        choices = [_of_type(self.problem, kind) for kind in schema.types]

        def extend(bound: tuple[str, ...]) -> Iterator[Action]:
            self._tried += 1
            require(self._tried <= MAX_BINDINGS, f"{self.name}: {schema.name} has too many cases")
            if any(self._holds(_bind(atom, bound)) != holds for atom, holds in fixed[len(bound)]):
                return
            if len(bound) == len(choices):
                masks = (
                    self._mask(_bind(atom, bound) for atom in atoms if atom[0] in self._changing)
                    for atoms in schema[2:]
                )
                yield Action((schema.name, *bound), *masks)
            else:
                for name in choices[len(bound)]:
                    yield from extend((*bound, name))

        return extend(())


def _of_type(problem: Problem, kind: str) -> list[str]:
    return sorted(name for name, types in problem.objects.items() if kind in types)


def _bind(atom: Atom, bound: tuple[str, ...]) -> Atom:
    return tuple(bound[term] if isinstance(term, int) else term for term in atom)

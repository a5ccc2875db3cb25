"""PDDL text to plain records, by way of unified-planning's parser."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

from anabranch.errors import InputError, require

MAX_BYTES, MAX_NESTING = 4 << 20, 32
# A predicate or "=", then its arguments. In a schema, a number is a parameter's position.
Atom = tuple[Any, ...]
_BEYOND_STRIPS = {
    "or|imply": "disjunctions",
    "forall|exists": "quantifiers",
    "when": "conditional effects",
    "either": "union types",
    "oneof|probabilistic": "uncertain effects",
    ":functions|:metric|increase|decrease": "numeric fluents and action costs",
    ":derived|:axiom": "derived predicates",
    ":durative-action|:process|:event": "actions in time",
    ":constraints|preference": "constraints and preferences",
    ":task|:method|:htn": "task hierarchies",
}


class Schema(NamedTuple):
    name: str
    types: tuple[str, ...]
    needs: tuple[Atom, ...]
    forbids: tuple[Atom, ...]
    adds: tuple[Atom, ...]
    deletes: tuple[Atom, ...]


class Domain(NamedTuple):
    arities: dict[str, int]  # of the predicates
    schemas: tuple[Schema, ...]
    types: tuple[str, ...]  # those that an action's parameter has


class Problem(NamedTuple):
    name: str
    domain: Domain
    objects: dict[str, frozenset[str]]  # each with its type and the types above it
    start: frozenset[Atom]
    wanted: frozenset[Atom]
    unwanted: frozenset[Atom]


def parse(domain: str, problem: str, domain_file: str = "domain", file: str = "problem") -> Problem:
    require(find_spec("unified_planning"), "PDDL needs: pip install 'anabranch[planning]'")
    domain, problem = _checked(domain, domain_file, "domain"), _checked(problem, file, "problem")
    try:
        return _as_record(_reader().parse_problem_string(domain, problem))
    except InputError as error:
        raise InputError(f"{domain_file}, {file}: {error}") from error
    except Exception as error:
        cause = error
    try:
        _reader().parse_problem_string(domain)
    except Exception as error:
        file, cause = domain_file, error
    words = f"{cause} is not declared" if isinstance(cause, KeyError) else str(cause)
    raise InputError(f"{file}: {' '.join(words.split())[:300] or 'not valid PDDL'}") from cause


@cache
def _environment() -> Any:
    from unified_planning.environment import Environment

    environment = Environment()
    # PDDL lets a type, an object and a predicate share a name.
    environment.error_used_name = False
    return environment


def _reader() -> Any:
    from unified_planning.io import PDDLReader

    return PDDLReader(_environment())


def _checked(text: str, file: str, kind: str) -> str:
    """Without comments and requirements. It names the faults whose parser message would mislead."""
    require(len(text) <= MAX_BYTES, f"{file}: PDDL files over 4 MiB are not read")
    text, opened = re.sub(r";.*", "", text).lower(), list[int]()

    def fail(place: int, cause: str) -> None:
        raise InputError(f"{file}, line {text.count(chr(10), 0, place) + 1}: {cause}")

    for match in re.finditer(r"[()]", text):
        if match[0] == ")" and not opened:
            fail(match.start(), "this ) closes nothing")
        opened = [*opened, match.start()] if match[0] == "(" else opened[:-1]
        if len(opened) > MAX_NESTING:
            fail(match.start(), f"nested over {MAX_NESTING} deep")
    if opened:
        fail(opened[-1], "this ( is never closed")
    require(
        re.match(rf"\s*\(\s*define\s*\(\s*{kind}\s", text),
        f"{file}: expected (define ({kind} ...; give the domain first, then its problems",
    )
    for words, feature in _BEYOND_STRIPS.items():
        if found := re.search(rf"\(\s*({words})[\s(]", text):
            fail(found.start(), f"{feature} ({found[1]}) are beyond the STRIPS that is supported")
    # What a file uses decides, and not what it declares.
    return re.sub(r"\(\s*:requirements[^()]*\)", lambda m: "\n" * m[0].count("\n"), text)


def _as_record(read: Any) -> Problem:
    def lineage(kind: Any) -> frozenset[str]:
        return frozenset([kind.name]) | lineage(kind.father) if kind else frozenset()

    schemas = tuple(map(_as_schema, read.actions))
    types = tuple(sorted({name for schema in schemas for name in schema.types}))
    return Problem(
        read.name,
        Domain({fluent.name: fluent.arity for fluent in read.fluents}, schemas, types),
        {obj.name: lineage(obj.type) | {"object"} for obj in read.all_objects},
        frozenset(_atom(f, []) for f, v in read.explicit_initial_values.items() if v.is_true()),
        *map(frozenset, _by_sign(read.goals, [])),
    )


def _as_schema(action: Any) -> Schema:
    names = [parameter.name for parameter in action.parameters]
    changes = (
        tuple(_atom(e.fluent, names) for e in action.effects if e.value.is_true() == adds)
        for adds in (True, False)
    )
    types = tuple(parameter.type.name for parameter in action.parameters)
    return Schema(action.name, types, *_by_sign(action.preconditions, names), *changes)


def _by_sign(conditions: Any, names: list[str]) -> tuple[tuple[Atom, ...], ...]:
    def literals(node: Any, holds: bool) -> Iterator[tuple[Atom, bool]]:
        if node.is_not() or (node.is_and() and holds):
            for part in node.args:
                yield from literals(part, holds != node.is_not())
        elif not (node.is_true() and holds):
            yield _atom(node, names), holds

    found = [pair for condition in conditions for pair in literals(condition, True)]
    return tuple(tuple(atom for atom, holds in found if holds == sign) for sign in (True, False))


def _atom(node: Any, names: list[str]) -> Atom:
    require(node.is_fluent_exp() or node.is_equals(), f"the condition {node} is beyond STRIPS")
    terms = (
        names.index(term.parameter().name) if term.is_parameter_exp() else term.object().name
        for term in node.args
    )
    return ("=" if node.is_equals() else node.fluent().name, *terms)

import itertools
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import anabranch as ab
from anabranch.experiments import blocksworld as paper
from anabranch.formats.tables import read_table
from anabranch.planning import Environment, Planner, Task, blocksworld
from anabranch.planning.corridor import Corridor
from anabranch.planning.environment import STEP_COST
from anabranch.planning.graph import PlanGraph
from anabranch.planning.lessons import Teacher, evenly
from anabranch.planning.planner import attempts

pytest.importorskip("unified_planning")

DOMAIN = """; Lamps, with types, a constant, equality and a negative precondition.
(define (domain lamps)
  (:requirements :strips :typing :equality :negative-preconditions)
  (:types room - place)
  (:constants hall - place)
  (:predicates (at ?p - place) (lit ?r - room))
  (:action go :parameters (?a ?b - place)
    :precondition (and (at ?a) (not (= ?a ?b))) :effect (and (not (at ?a)) (at ?b)))
  (:action light :parameters (?r - room)
    :precondition (and (at ?r) (not (lit ?r))) :effect (lit ?r)))
"""
PROBLEM = """(define (problem two) (:domain lamps) (:objects den attic - room)
  (:init (at hall)) (:goal (and (lit den) (lit attic) (at hall))))
"""


@pytest.fixture
def lamps(cli):
    Path("d.pddl").write_text(DOMAIN)
    Path("p.pddl").write_text(PROBLEM)
    return cli


def every_plan(env, state=None, plan=()):
    state = state or env.start()
    if not (actions := env.actions(state)):
        yield plan, state
    for action in actions:
        yield from every_plan(env, env.step(state, action), (*plan, action))


def is_valid(domain, problem, plan):
    from unified_planning.engines import SequentialPlanValidator
    from unified_planning.io import PDDLReader

    task = PDDLReader().parse_problem(domain, problem)
    found = SequentialPlanValidator().validate(task, PDDLReader().parse_plan(task, str(plan)))
    return found.status.name == "VALID"


def test_plans_are_valid_and_a_policy_serves_new_problems(lamps):
    found = lamps("plan d.pddl p.pddl -n 6 --steps 60 --out run --plans plans")["plans"]
    assert len({tuple(plan["actions"]) for plan in found}) == len(found) >= 4
    assert len(found[0]["actions"]) == 5 and {plan["source"] for plan in found} == {"policy"}
    files = list(Path("plans").iterdir())
    assert len(files) == len(found) and all(is_valid("d.pddl", "p.pddl", f) for f in files)

    Path("q.pddl").write_text(
        PROBLEM.replace("den attic", "a b").replace("den", "b").replace("attic", "a")
    )
    served = lamps("plan d.pddl q.pddl --from run --horizon 5 --plans more")
    assert served["steps"] == served["searched_states"] == 0 and len(served["plans"]) == 2
    assert all(is_valid("d.pddl", "q.pddl", f) for f in Path("more").iterdir())
    assert "another domain" in lamps("plan --from run", fails=True)
    with pytest.warns(UserWarning, match="no plan of at most 4 steps exists"):
        assert not ab.plan("d.pddl", "p.pddl", horizon=4)


@pytest.mark.parametrize("sample", ["states", "plans"])
def test_an_exhausted_search_is_exact(sample):
    env = Environment(blocksworld(3, 1), 4, sample)
    rewards = {state: env.reward(state.facts) for _, state in every_plan(env)}
    assert 0 in rewards.values()
    search = ab.Search(env)
    search.exhaust()
    assert search.log_z == pytest.approx(np.log(sum(rewards.values())), abs=1e-5)


def test_the_teacher_draws_plans_by_their_reward():
    task = Task(DOMAIN, PROBLEM)
    (corridor := Corridor(task, 7)).search(lambda: False)
    env = Environment(task, corridor.horizon, "plans", at_most=True)
    weights = {
        p: np.exp(-STEP_COST * len(p)) for p, s in every_plan(env) if not task.unmet(s.facts)
    }
    teacher = Teacher(PlanGraph([env], evenly, plans=True), {task: corridor})
    counts = Counter(tuple(a.actions) for a in attempts(teacher.walker, 4000, 0)[0])
    assert counts.keys() <= weights.keys()
    total = sum(weights.values())
    assert sum(abs(counts[plan] / 4000 - w / total) for plan, w in weights.items()) / 2 < 0.04


def test_train_takes_a_problem_and_stores_it(lamps):
    result = lamps("train p.pddl --domain d.pddl --horizon 5 --steps 150 --width 32 --out run")
    assert result["tv_policy"] < 0.1
    Path("p.pddl").unlink()
    assert "(at hall) (lit attic) (lit den)" in ab.load("run").sample(20).objects


def test_the_relational_policy_carries_over_to_more_blocks():
    def tasks(blocks):
        for task in (blocksworld(blocks, i) for i in itertools.count()):
            (corridor := Corridor(task, 2)).search(lambda: False)
            if corridor.shortest == 2:
                yield Environment(task, 2)

    training, test = (list(itertools.islice(tasks(blocks), 8)) for blocks in (3, 4))
    planner = Planner(training[0].task.domain)
    planner.train(training, 40, batch_size=16)
    assert planner.evaluate(test)["reward"] > 2 * paper.run("uniform", [], test, 0)["reward"]


def test_sizes_match_the_index(data):
    folder = data / "blocksworld"
    table = read_table(folder / "index.csv")
    columns = {name.lower(): table.texts(i) for i, name in enumerate(table.header)}
    for row in range(0, len(table.lines), 50):
        task = Task.read(folder / "domain.pddl", folder / columns["file"][row])
        found = paper.sizes(Environment(task, int(columns["steps"][row])))
        # The index leaves out the sink.
        found |= {"states": found["states"] - 1, "edges": found["edges"] - found["terminating"]}
        assert found == pytest.approx({name: float(columns[name][row]) for name in found}, 1e-4)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (":effect (lit ?r)", ":effect (when (at ?r) (lit ?r))", "conditional"),
        ("(and (at ?r) (not (lit ?r)))", "(or (at ?r) (lit ?r))", "disjunctions"),
        ("(and (at ?r) (not (lit ?r)))", "(forall (?x - room) (lit ?x))", "quantifiers"),
        ("(lit ?r)))\n", "(lit ?r))\n", "never closed"),
        ("(:types", "(" * 5000 + ")" * 5000 + "(:types", "deep"),
    ],
    ids=range(5),
)
def test_what_is_not_strips_is_refused_by_name(lamps, old, new, cause):
    head, _, tail = DOMAIN.rpartition(old)
    Path("d.pddl").write_text(head + new + tail)
    assert cause in lamps("plan d.pddl p.pddl", fails=True).lower()


def test_a_long_chain_is_not_taken_for_a_dead_end():
    steps = "".join(
        f"(:action s{i} :parameters () :precondition (and (a{i}) (b{i}))"
        f" :effect (and (a{i + 1}) (b{i + 1})))"
        for i in range(34)
    )
    facts = " ".join(f"(a{i}) (b{i})" for i in range(35))
    problem = "(define (problem p) (:domain d) (:init (a0) (b0)) (:goal (a34)))"
    corridor = Corridor(Task(f"(define (domain d) (:predicates {facts}) {steps})", problem), None)
    assert corridor.search(lambda: False) and corridor.shortest == 34


def test_case_and_line_ends_do_not_matter(lamps):
    Path("d.pddl").write_bytes(b"\xef\xbb\xbf" + DOMAIN.upper().replace("\n", "\r\n").encode())
    assert Task.read("d.pddl", "p.pddl").actions == Task(DOMAIN, PROBLEM).actions

"""Planning: python benchmarks/planning.py CASE DATA [ARGUMENT...]

The cases are the functions below. DATA holds `blocksworld` (PlanBench's problems) and `pddl`.
"""

import itertools
import sys
import time
from pathlib import Path

import jax
import numpy as np

import anabranch as ab
from anabranch.experiments import blocksworld as paper
from anabranch.planning import Environment, Planner, blocksworld
from anabranch.planning.blocksworld import WORDING
from anabranch.planning.wording import alike, identity

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def split(data):
    groups = paper.groups(data / "blocksworld")
    return {n: (envs[: paper.TRAINING], envs[paper.TRAINING :]) for n, envs in groups.items()}


def language(data, steps=700, out=None):
    """One model for the training problems of all four groups, by the default recipe."""
    groups = split(data)
    training, test = ([env for own in groups.values() for env in own[i]] for i in (0, 1))
    held_out = {identity(env.task, {}) for env in test}
    renamed = {identity(env.task, names) for env in training for names in _renamings(env.task)}
    print(f"{len(renamed)} renamed problems; {len(renamed & held_out)} are tests, and left out")
    planner, start = Planner(test[0].task.domain, MODEL, wording=WORDING), time.monotonic()
    lessons = planner.lessons(planner.walker(training, True), held_out=[e.task for e in test])
    for done in range(50, int(steps) + 1, 50):
        loss = np.mean(list(itertools.islice(lessons, 50)))
        print(f"{done} steps, {time.monotonic() - start:.0f} s, loss {loss:.2f}", flush=True)
    if out:
        planner.save(out)
    for length, (_, own) in groups.items():
        print(length, planner.evaluate(own), flush=True)


def _renamings(task):
    (names,) = alike(task)
    return (dict(zip(names, order, strict=True)) for order in itertools.permutations(names))


def search(data, length, recipe, steps):
    """The language model under DB, with the recipe `paper` or `on-policy`."""
    training, test = split(data)[int(length)]
    planner, start = Planner(test[0].task.domain, MODEL, wording=WORDING), time.monotonic()
    options = {"recipe": recipe, "batch_size": 4, "learning_rate": 2e-4}
    planner.train(training, int(steps), held_out=[env.task for env in test], **options)
    print(length, recipe, f"{time.monotonic() - start:.0f} s", planner.evaluate(test), flush=True)


def untrained(data, length, problems, *methods):
    training, test = split(data)[int(length)]
    for method in methods:
        found = paper.run(method, training, test[: int(problems)], 0, model=MODEL)
        print(length, method, found, flush=True)


def step(data, batch_size=20):
    """A step of DB on one 4-step problem, against one prompt for each state and action."""
    env = split(data)[4][0][0]
    planner = Planner(env.task.domain, MODEL, half=False)
    network, walker = planner.network, planner.walker([env], True)
    batch = walker.forward(jax.random.key(0), int(batch_size))
    states = batch.states[:, : env.horizon + 1].reshape(-1, batch.states.shape[-1])
    features = walker.model.graph.view(states).features

    def run(features, slopes):
        outputs = network.bind(planner.weights, features, 0)
        return outputs[0], network.pull_back(planner.weights, features, slopes, 0)[0]

    rng, count = np.random.default_rng(0), len(states)
    slopes = np.float32(rng.normal(size=(count, features.width))), np.ones(count, np.float32)
    start = time.monotonic()
    shared, middle = run(features, slopes), time.monotonic()
    network.shares_prompts, logits, gradient = False, [], 0
    for i, choice in enumerate(features.choices):
        own = run(type(features)([choice], features.width), [x[i : i + 1] for x in slopes])
        logits, gradient = [*logits, own[0]], gradient + own[1]
    print(
        f"shared {middle - start:.1f} s, separate {time.monotonic() - middle:.1f} s;",
        f"logits differ by {np.abs(np.vstack(logits) - shared[0]).max():.1e}, gradients by",
        f"{np.linalg.norm(gradient - shared[1]) / np.linalg.norm(gradient):.1e} of their norm",
    )


def pddl(data):
    """`plan` with its defaults, and unified-planning's validator."""
    from unified_planning.engines import SequentialPlanValidator
    from unified_planning.io import PDDLReader

    for path in sorted((data / "pddl").glob("*/task*.pddl")):
        start, domain = time.monotonic(), path.with_name("domain.pddl")
        plans, seconds = ab.plan(domain, path), time.monotonic() - start
        problem, valid = PDDLReader().parse_problem(str(domain), str(path)), 0
        for plan in plans:
            parsed = PDDLReader().parse_plan_string(problem, "\n".join(plan.actions))
            valid += SequentialPlanValidator().validate(problem, parsed).status.name == "VALID"
        lengths, sources = [len(p.actions) for p in plans], {p.source for p in plans}
        print(path.parent.name, path.stem, f"{seconds:.0f} s, {valid} valid", lengths, sources)


def blocks(_):
    """`plan` trains the relational policy on 30 problems of 4 to 6 blocks, and then meets more."""
    planner = ab.plan([blocksworld(4 + i % 3, i) for i in range(30)], n=1, steps=400).planner
    for count in (6, 8, 10):
        tasks = (blocksworld(count, i) for i in range(100, 120))
        envs = [Environment(task, 4 * count, "plans", True) for task in tasks]
        untaught = Planner(planner.domain).evaluate(envs)["accuracy"]
        print(count, "blocks:", planner.evaluate(envs)["accuracy"], "untrained:", untaught)


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])

"""Schema learning: python benchmarks/schemas.py CASE...

The cases are the functions below. `recipes` and `crafter` read ANABRANCH_DATA.
"""

import csv
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import networkx as nx
import numpy as np

import anabranch as ab
from anabranch.posterior.bits import as_matrix, distinct
from anabranch.schemas.acting.world import World
from anabranch.schemas.events.episodes import Named
from anabranch.schemas.events.retrospection import Retrospection
from anabranch.schemas.simulate import random_graph, simulated_log

learn = ab.schemas.learn


def f1(found, truth):
    return 2 * len(set(found) & set(truth)) / (len(found) + len(truth))


def true_edges(path):
    return [tuple(row) for row in list(csv.reader(Path(path).read_text().splitlines()))[1:]]


def simulation(events, episodes, seed, any_share=0.0):
    rng = np.random.default_rng(seed)
    parents, is_any = random_graph(events, rng, any_share)
    return simulated_log(parents, is_any, episodes, 0.05, rng), as_matrix(parents)


def accuracy():
    """Few episodes, so that the posterior is broad."""
    for events in (5, 6):
        log = simulation(events, 8, 0)[0]
        exact, found = learn(log, method="exact"), learn(log, method="gflownet")
        graphs = np.concatenate([exact.graphs, found.graphs])
        gaps = distinct(graphs, np.concatenate([exact.weights, -found.weights]))[1]
        print(
            f"{events} nodes: TV {np.abs(gaps).sum() / 2:.4f}, top graph {exact.weights.max():.2f}"
        )
    log = simulation(20, 30, 0)[0]
    found, long = learn(log), learn(log, method="mcmc", steps=150_000, seed=1)
    gap = np.abs(found.ancestor_probability - long.ancestor_probability).max()
    print(f"20 nodes: worst ancestor gap {gap:.3f}, reliable {found.reliable} and {long.reliable}")


def simulated():
    scores, stated = [], []
    for seed in range(100, 140):
        log, truth = simulation(12, 200, seed, any_share=0.3 * (seed % 2))
        found = learn(log, method="mcmc", steps=1000)
        edges = [(f"e{i}", f"e{j}") for i, j in np.argwhere(truth)]
        scores.append([f1(found.edges, edges), f1(ab.schemas.dependency_graph(log).edges, edges)])
        apart = ~np.eye(12, dtype=bool)
        stated.append([found.edge_probability[apart], truth[apart]])
    print("F1 of the schema and of the dependency graph:", np.mean(scores, axis=0).round(3))
    chances, truths = np.hstack(stated)
    bins = np.digitize(chances, [0.02, 0.3, 0.7, 0.98])
    for k in np.unique(bins):
        own = bins == k
        print(f"{own.sum()} pairs: stated {chances[own].mean():.3f}, true {truths[own].mean():.3f}")


def recipes(**options):
    def with_ends(edges, events):
        graph = nx.DiGraph(list(edges))
        graph.add_nodes_from(events)
        starts = [("START", v) for v in graph if not graph.pred[v]]
        return [*graph.edges, *starts, *((v, "END") for v in graph if not graph[v])]

    for name in ("recipes-clean", "recipes-with-mistakes"):
        rows = []
        for truth in sorted(Path(os.environ["ANABRANCH_DATA"], "events", name).glob("*.edges.csv")):
            start, found = time.monotonic(), learn(str(truth).replace(".edges", ""), **options)
            spent, edges = time.monotonic() - start, with_ends(true_edges(truth), found.events)
            rivals = found.edges, ab.schemas.dependency_graph(found.log).edges
            rows.append(
                [
                    *(100 * f1(with_ends(e, found.events), edges) for e in rivals),
                    found.reliable,
                    spent,
                ]
            )
        print(
            name, "F1, the dependency graph's, reliable, seconds:", np.mean(rows, axis=0).round(2)
        )
        print(f"at most {np.max(rows, axis=0)[3]:.1f} s", flush=True)


def recipes_by_chains():
    recipes(method="mcmc", steps=1000)


def crafter():
    folder = Path(os.environ["ANABRANCH_DATA"], "events/crafter")
    for names in (["human", "random"], ["random"], ["human"]):
        found = learn([folder / f"{name}.csv" for name in names], method="mcmc", steps=3000)
        edges = [e for e in true_edges(folder / "edges.csv") if set(e) <= set(found.events)]
        print(names, f"F1 {f1(found.edges, edges):.2f}, extra", set(found.edges) - set(edges))


def conspec():
    """1,500 random episodes train, and 500 more are held out. A firing must be on the very step."""

    class Random:
        def choose(self, *_):
            return int(rng.integers(4))

    for seed in range(5):
        rng, arguments = np.random.default_rng(seed), {"observation": "pixels", "hidden": seed % 2}
        told = {
            str(i): lambda _, info, i=i: (
                f"{['key', 'door'][i % 2]} {i // 2 + 1}" in info["happened"]
            )
            for i in range(8)
        }
        world = World("anabranch/KeysAndDoors-v0", arguments, events=told)
        episodes = [world.play(Random(), 10_000 * seed + i) for i in range(2000)]
        start, detector = time.monotonic(), Retrospection(episodes[:1500], rng).run()
        truth, found = (np.concatenate([*map(d, episodes[1500:])]) for d in (Named(told), detector))
        hits = truth.T * 1.0 @ found
        recall, precision = (
            hits.max(axis=1) / truth.sum(axis=0),
            hits.max(axis=1) / found.sum(axis=0)[hits.argmax(axis=1)],
        )
        print(
            f"{found.shape[1]} states;",
            f"least precision {precision.min():.2f}, recall {recall.min():.2f};",
            f"{time.monotonic() - start:.0f} s",
            flush=True,
        )


def minigrid():
    for name in ("DoorKey-8x8", "UnlockPickup", "KeyCorridorS3R3"):
        found = learn(env=f"MiniGrid-{name}-v0", method="mcmc", steps=1000, seed=1)
        print(name, found.sub_schema("success").edges, flush=True)


def million():
    log, truth = simulation(12, 88_000, 0)
    with (
        tempfile.TemporaryDirectory() as folder,
        (path := Path(folder, "log.csv")).open("w") as file,
    ):
        moments = np.datetime64("2020-01-01", "ms") + (1e6 * log.times[log.present]).astype(
            "m8[ms]"
        )
        rows = zip(*np.nonzero(log.present), moments.astype(str), strict=True)
        file.write("case,activity,timestamp\n")
        file.writelines(f"case {case},e{event},{moment}\n" for case, event, moment in rows)
        file.flush()
        start, found = time.monotonic(), learn(path)
    peak, edges = (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        [(f"e{i}", f"e{j}") for i, j in np.argwhere(truth)],
    )
    print(
        f"{len(moments):,} rows: {time.monotonic() - start:.0f} s, {peak // 1024} MB,",
        f"F1 {f1(found.edges, edges):.2f}",
        found,
    )


if __name__ == "__main__":
    for case in sys.argv[1:]:
        globals()[case]()

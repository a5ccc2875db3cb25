"""The workload in Anabranch."""

import numpy as np
import workload as w

import anabranch as ab


class PythonGrid:
    """The sparse grid with no array code."""

    def __init__(self, size):
        self.size = size

    def start(self):
        return (0,) * w.DIMS

    def actions(self, point):
        return [d for d, x in enumerate(point) if x < self.size - 1]

    def step(self, point, d, by=1):
        return (*point[:d], point[d] + by, *point[d + 1 :])

    def parents(self, point):
        return [(self.step(point, d, -1), d) for d, x in enumerate(point) if x]

    def can_stop(self, point):
        return True

    def log_reward(self, point):
        away = [abs(x / (self.size - 1) - 0.5) for x in point]
        return np.log(1e-4 + all(a > 0.25 for a in away) + 3 * all(0.3 < a < 0.4 for a in away))


def environment(task):
    if task in w.GRIDS:
        return ab.envs.Hypergrid(w.DIMS, w.GRIDS[task])
    letters = "ACGT"
    scores = [dict(zip(letters, row, strict=True)) for row in w.LETTER_SCORES.tolist()]
    jax_score = ab.envs.JaxReward(
        lambda word: (w.LETTER_SCORES * (word[:, None] == np.arange(w.LETTERS))).sum()
    )
    return {
        "grid20-python": lambda: PythonGrid(20),
        "sequences": lambda: ab.envs.Sequences(letters, w.LENGTH, jax_score),
        "sequences-python": lambda: ab.envs.Sequences(
            letters, w.LENGTH, lambda word: sum(map(dict.get, scores, word))
        ),
        "ising": lambda: ab.envs.Ising(w.ISING_SIZE, coupling=w.COUPLING),
        "dags": lambda: ab.envs.DAGs(
            w.NODES, ab.envs.JaxReward(lambda a: (a * w.EDGE_SCORES).sum())
        ),
        "peptides": lambda: ab.envs.Sequences(
            list(range(w.ACIDS)),
            w.PEPTIDE,
            ab.envs.JaxReward(lambda word: w.peptide_score(word >= 0, word == 0)),
            min_length=0,
        ),
    }[task]()


def build(task, **options):
    if options["objective"] == "default":
        options = {"recipe": "default"}
    trainer = ab.Trainer(
        environment(task), **{"recipe": "on-policy", "forward_looking": False} | options
    )

    def advance(steps):
        end, lengths = trainer.steps + steps, []
        while trainer.steps < end:
            lengths.append(trainer.advance(end - trainer.steps).length)
        return float(np.concatenate(lengths).mean())

    return advance


if __name__ == "__main__":
    w.serve(build)

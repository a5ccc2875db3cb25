"""Five rounds of 96 on TFBind8, from 2,000 below-median rows: python benchmarks/rounds.py"""

import numpy as np
from tasks import tfbind8

import anabranch as ab
from anabranch.design.proposals import worth

SCORES = tfbind8()
WORDS, VALUES = np.array(list(SCORES)), np.array(list(SCORES.values()))
TOP = np.sort(VALUES)[-656]
ROUNDS, WELLS = 5, 96


def at_random(campaign, rng):
    return rng.choice(np.setdiff1d(WORDS, list(campaign.measurements)), WELLS, replace=False)


def genetic(campaign, rng, population=256, generations=30):
    """Tournaments, one-point crossover and point mutation, on the same surrogate and optimism."""
    measured = campaign.measurements
    words = sorted(measured, key=lambda word: -SCORES[word])
    campaign.surrogate.fit(words, np.array([SCORES[w] for w in words]), np.ones(len(words)))
    parents = words[:population]
    fitness = dict(zip(parents, worth(campaign.surrogate, parents), strict=True))
    for _ in range(generations):
        children = []
        for _ in range(population):
            a, b = (max(rng.choice(parents, 3).tolist(), key=fitness.get) for _ in range(2))
            cut = rng.integers(1, 8)
            letters = [
                rng.choice(list("ACGT")) if rng.random() < 1 / 8 else x for x in a[:cut] + b[cut:]
            ]
            children.append("".join(letters))
        new = sorted(set(children) - fitness.keys())
        fitness |= dict(zip(new, worth(campaign.surrogate, new), strict=True))
        parents = children
    return sorted(fitness.keys() - measured.keys(), key=lambda w: (-fitness[w], w))[:WELLS]


def ours(campaign, rng):
    return campaign.propose(WELLS, seed=int(rng.integers(2**31))).objects


def found(method, seed):
    rng = np.random.default_rng(seed)
    campaign = ab.Campaign(ab.envs.Sequences("ACGT", 8, {}))
    batch = rng.choice(WORDS[np.median(VALUES) > VALUES], 2000, replace=False)
    for _ in range(ROUNDS):
        campaign.tell({str(word): SCORES[word] for word in batch})
        batch = method(campaign, rng)
    return sum(SCORES[word] >= TOP for word in [*campaign.measurements, *batch])


if __name__ == "__main__":
    for method in (ours, genetic, at_random):
        counts = [int(found(method, seed)) for seed in range(5)]
        print(method.__name__, np.median(counts), counts, flush=True)

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import anabranch as ab
from anabranch.graphs.build import as_graph
from anabranch.graphs.listing import list_states
from anabranch.posterior import exact
from anabranch.posterior.bits import as_masks, as_matrix, distinct, edge_weights
from anabranch.posterior.flow import ScoredDAGs
from anabranch.posterior.solve import solve
from anabranch.posterior.target import Prior, Target
from anabranch.training.budget import Budget

PRIORS = [
    Prior(),
    Prior(edge_prior=0.3, max_parents=2, required=[(0, 1)], forbidden=[(2, 3)]),
    Prior(beliefs={(4, 0): 0.95, (1, 2): 0}),
]


class RandomScore:
    cost = 1

    def __init__(self, nodes, scale=1.0, seed=0):
        self.table = np.random.default_rng(seed).normal(0, scale, (nodes, 1 << nodes))

    def __call__(self, nodes, parents):
        return self.table[nodes, parents]


def target(nodes=5, prior=PRIORS[0], reduced=False, scale=1.0):
    return Target([str(i) for i in range(nodes)], RandomScore(nodes, scale), prior, reduced)


@pytest.mark.parametrize(
    ("nodes", "reduced", "count"),
    [(3, False, 25), (4, False, 543), (5, False, 29281), (4, True, 219), (6, True, 130023)],
)
def test_the_graphs_are_counted(nodes, reduced, count):
    assert len(exact.listed(target(nodes, reduced=reduced))) == count


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("scale", [1, 1000])
def test_layers_match_enumeration(prior, scale):
    own = target(prior=prior, scale=scale)
    graphs, layers = exact.listed(own), exact.Layers(own)
    scores = own.log_scores(graphs)
    edges = edge_weights(graphs, softmax(scores))
    assert layers.log_z == pytest.approx(logsumexp(scores))
    np.testing.assert_allclose(layers.edge_probability(), edges, atol=1e-9)
    drawn = layers.sample(20000, np.random.default_rng(0))
    assert own.valid(drawn).all()
    np.testing.assert_allclose(as_matrix(drawn).mean(axis=0), edges, atol=0.015)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("reduced", [False, True])
def test_chains_match_enumeration(prior, reduced):
    own = target(prior=prior, reduced=reduced)
    found, truth = (solve(own, method, Budget(None, 1500), 0) for method in ("mcmc", "exact"))
    assert found.reliable
    np.testing.assert_allclose(found.ancestor_probability, truth.ancestor_probability, atol=0.04)
    assert found.to_networkx().edges == truth.to_networkx().edges


def test_chains_that_cannot_agree_say_so():
    found = solve(target(14, scale=50), "mcmc", Budget(None, 0), 0)
    assert not found.reliable and repr(found).startswith("<Posterior UNRELIABLE")


def test_the_environment_reaches_exactly_the_allowed_graphs():
    own = target(prior=Prior(max_parents=2, forbidden=[(2, 3)]), reduced=True)
    env, graphs = ScoredDAGs(own), exact.listed(own)

    states = list_states(as_graph(env)).states.reshape(-1, 5, 5)
    assert (distinct(as_masks(states & 1))[0] == distinct(graphs)[0]).all()
    gain = own.log_scores(graphs[-1:]) - own.log_scores(own.required[None])
    assert env.log_reward(env.encode(graphs[-1])) == pytest.approx(gain[0], abs=1e-4)


def test_a_trained_posterior_matches_enumeration():
    own = target(4, reduced=True, scale=2)
    found = solve(own, "gflownet", Budget(None, 400), 0, search=True)
    truth = solve(own, "exact", Budget(None, 0), 0)
    assert found.method == "gflownet" and found.details["training_steps"] >= 400
    np.testing.assert_allclose(found.edge_probability, truth.edge_probability, atol=0.02)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (Prior(required=[(0, 1), (1, 0)]), "cycle"),
        (Prior(required=[(0, 1)], forbidden=[(0, 1)]), "two beliefs"),
        (Prior(required=[(0, 9)]), "'9' is not a known name"),
        (Prior(required=[(0, 2), (1, 2)], max_parents=1), "more required parents"),
        (Prior(edge_prior=1), "between 0 and 1"),
    ],
)
def test_a_bad_prior_names_the_cause(prior, message):
    with pytest.raises(ab.InputError, match=message):
        target(prior=prior)

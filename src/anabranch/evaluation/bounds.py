"""Bounds and estimates of log Z from importance weights, for spaces of any size."""

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp

LogWeights = Float[np.ndarray, " trajectories"]


def from_samples(log_weights: LogWeights) -> dict[str, float]:
    """From trajectories of the forward policy. They cannot see a mode that it never visits.

    The ELBO is that of the sampler restricted to objects with a reward, so it stays finite.
    `tv_bound` estimates the total variation between trajectories, which bounds that of objects.
    """
    rewarded = log_weights[log_weights > -np.inf].astype(float)
    share = len(rewarded) / len(log_weights)
    if not share:
        return {"zero_share": 1.0, "ess": 0.0, "tv_bound": 1.0}
    log_z = logsumexp(rewarded) - np.log(len(log_weights))
    ratios = np.exp(log_weights - log_z)
    return {
        "log_z_importance": log_z,
        "elbo": rewarded.mean() + np.log(share),
        "ess": 1 / np.mean(ratios**2),
        "tv_bound": np.abs(ratios - 1).mean() / 2,
        "zero_share": 1 - share,
    }

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import anabranch as ab
from anabranch.cli.common import Result, command
from anabranch.cli.options import General, Seed, UserCode, parse_condition


@command
def sample(
    run: Path,
    *,
    n: Annotated[int, Parameter(name=["-n", "--n"])] = 10,
    out: Path | None = None,
    score: bool = True,
    recall: bool = True,
    condition: str | None = None,
    seed: Seed = 0,
    code: UserCode = UserCode(),
    general: General = General(),
) -> Result:
    """Draw objects from a trained run.

    Parameters
    ----------
    run
        The run's folder.
    n
        How many.
    out
        A CSV file, with the columns object and log_reward. Default: print them.
    score
        Fill in log_reward. A Python reward is called on each object that the run has not scored.
    recall
        Use the rewards that training saw. --no-recall samples from the policy alone.
    condition
        Of a conditional sampler.
    """
    sampler = ab.load(run, **code.arguments())
    sampler = sampler if recall else sampler.policy_alone()
    samples = sampler.sample(n, seed=seed, condition=parse_condition(condition))
    if out is None:
        return {"samples": samples.rows(score)}
    samples.to_csv(out, score)
    return {"out": str(out), "samples": n, "reward_calls": sampler.reward_calls}

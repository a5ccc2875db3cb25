import anabranch as ab
from anabranch.cli.common import Result, command
from anabranch.cli.options import General, Seed, TaskOptions


@command
def check(
    task: str,
    *,
    seed: Seed = 0,
    task_options: TaskOptions = TaskOptions(),
    general: General = General(),
) -> Result:
    """Check that an environment keeps the rules that an unbiased sampler needs.

    Parameters
    ----------
    task
        As for train.
    """
    calls = ab.check(task_options.build(task), seed=seed)
    return {"ok": True, "reward_calls": calls}

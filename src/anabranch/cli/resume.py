from pathlib import Path

import anabranch as ab
from anabranch.cli.common import STARTED, Result, command
from anabranch.cli.options import General, Processes, UserCode
from anabranch.cli.train import saved_on_interrupt, summary


@command
def resume(
    run: Path,
    *,
    steps: int | None = None,
    seconds: float | None = None,
    reward_calls: int | None = None,
    workers: int | None = None,
    address: str | None = None,
    devices: int | None = None,
    seed: int | None = None,
    objective: str | None = None,
    source: str | None = None,
    code: UserCode = UserCode(),
    peers: Processes = Processes(),
    general: General = General(),
) -> Result:
    """Continue a run bit for bit, or extend a finished one.

    Parameters
    ----------
    run
        The run's folder.
    steps
        The total to reach, counted from the start of the run.
    seconds
        Wall time from now.
    reward_calls
        The new total budget.
    workers
        Processes that score a Python reward.
    address
        A Ray cluster that scores it.
    devices
        JAX devices to spread each step over.
    seed
        If given, it must be the run's own.
    objective
        As file.py:name, if the run used its own.
    source
        As file.py:name, if the run used its own.
    """
    budgets: Result = {"steps": steps, "seconds": seconds, "reward_calls": reward_calls}
    parts: Result = code.arguments() | {"objective": objective, "source": source}
    parts |= {"address": address, "devices": devices} | peers.join()
    with saved_on_interrupt(run):
        sampler = ab.resume(
            run, progress=True, started=STARTED, workers=workers, seed=seed, **budgets, **parts
        )
    return summary(sampler, general)

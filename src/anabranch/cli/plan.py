from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import anabranch as ab
from anabranch.cli.common import STARTED, Result, command
from anabranch.cli.options import General, Seed
from anabranch.errors import require


@command
def plan(
    *files: Path,
    n: Annotated[int, Parameter(name=["-n", "--n"])] = 10,
    horizon: int | None = None,
    seconds: float | None = None,
    steps: int | None = None,
    out: Path | None = None,
    from_: Annotated[Path | None, Parameter(name="--from")] = None,
    plans: Path | None = None,
    model: str | None = None,
    prompt: Path | None = None,
    rank: int | None = None,
    dropout: float | None = None,
    recipe: Literal["default", "paper", "on-policy"] = "default",
    objective: Literal["likelihood", "db", "subtb", "tb", "variance"] | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    seed: Seed = 0,
    general: General = General(),
) -> Result:
    """Find many different valid plans for PDDL problems.

    Parameters
    ----------
    files
        A domain, and then its problems. With none, a Blocksworld problem.
    n
        The most plans for each problem.
    horizon
        The most steps in a plan. Default: it grows until plans appear.
    seconds
        Finish within this: by default 55, or 600 with a language model.
    steps
        Train for just this many steps instead. 0 draws from the policy as it is.
    out
        Save the trained policy in this new folder.
    from_
        Use an earlier run's policy, which trains only if it finds no plan.
    plans
        Write each plan to a file in this new folder, for a validator.
    model
        A Hugging Face causal model, by name or folder. Default: a small relational policy.
    prompt
        A text file with the model's prompt, or a .toml file with a template and phrases.
    rank
        Of LoRA (32).
    dropout
        Of LoRA (0).
    recipe
        default learns from the flows of a finished search; paper from MCDS as published.
    objective
        Default: the likelihood under the default recipe, else db.
    batch_size
        Trajectories in each step.
    learning_rate
        At its highest.
    """
    from anabranch.training.folder import RunFolder

    if plans is not None:
        RunFolder.require_free(plans)
        is_apart = out is None or not out.resolve().is_relative_to(plans.resolve())
        require(is_apart, "--plans needs its own folder")
    found = ab.plan(
        files[0] if files else None,
        files[1:],
        n=n,
        horizon=horizon,
        model=model,
        prompt=prompt,
        from_run=from_,
        out=out,
        seconds=seconds,
        steps=steps,
        seed=seed,
        rank=rank,
        dropout=dropout,
        started=STARTED,
        recipe=recipe,
        objective=objective,
        batch_size=batch_size,
        learning_rate=learning_rate,
    )
    if plans is not None:
        found.write(plans)
    if general.json:
        return {"plans": [own._asdict() for own in found]} | found.result
    lines = {
        f"{own.problem} {i}": f"{len(own.actions)} steps{' (search)' * (own.source == 'search')}: "
        + " ".join(own.actions)
        for i, own in enumerate(found, 1)
    }
    return lines | {"training steps": found.result["steps"], "run": found.result["run"]}

import sys
from pathlib import Path

import anabranch as ab
from anabranch.cli.common import Result, command
from anabranch.cli.options import General, Seed, UserCode, parse_condition


@command
def evaluate(
    run: Path,
    *,
    samples: int | None = None,
    true_samples: Path | None = None,
    condition: str | None = None,
    seed: Seed = 0,
    code: UserCode = UserCode(),
    general: General = General(),
) -> Result:
    """Measure a run: exactly where its space can be listed, and by sampling.

    Parameters
    ----------
    run
        The run's folder.
    samples
        Fresh samples to score. Default: 8,192 under a cheap reward, 1,000 under a costly one,
        and none if the run has a budget of calls.
    true_samples
        A CSV table whose `object` column holds samples of the target, for an upper bound on log Z.
    condition
        Of a conditional sampler. Default: the mean over all.
    """
    from anabranch.formats.tables import read_table

    table = None if true_samples is None else read_table(true_samples)
    measures = ab.load(run, **code.arguments()).evaluate(
        samples,
        seed=seed,
        condition=parse_condition(condition),
        true_samples=None if table is None else table.texts(table.column("object")),
    )
    if "tv" not in measures:
        print(
            "An exact tv needs a space that can be listed, and a reward that is JAX, a table or "
            "declared cheap. --samples N scores fresh samples for the other measures.",
            file=sys.stderr,
        )
    return {"run": str(run), "tv": None, **measures}

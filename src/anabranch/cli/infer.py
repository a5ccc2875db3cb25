from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import anabranch as ab
from anabranch.cli.common import Result, command
from anabranch.cli.options import General, Seed
from anabranch.errors import require


@command
def infer(
    model: Path,
    *,
    evidence: Path | None = None,
    given: list[str] | None = None,
    method: Literal["auto", "exact"] = "auto",
    seconds: float | None = None,
    mar: Path | None = None,
    pr: Path | None = None,
    samples: Path | None = None,
    n: Annotated[int, Parameter(name=["-n", "--n"])] = 1000,
    seed: Seed = 0,
    general: General = General(),
) -> Result:
    """Give the exact marginals, log Z and best assignment of a graphical model.

    Parameters
    ----------
    model
        A .uai or .bif file.
    evidence
        A UAI evidence file.
    given
        NAME=VALUE; repeat it for each observed variable.
    method
        Both eliminate variables, and refuse a model that is too wide for that.
    seconds
        Unused: within its limit of size, elimination takes seconds.
    mar
        Write the marginals to this file, in the UAI competition's format.
    pr
        Write log10 Z to this file, in the same format.
    samples
        Write samples to this CSV file.
    n
        How many.
    """
    from anabranch.formats.tables import write_table

    pairs = [entry.partition("=")[::2] for entry in given or []]
    require(all(value for _, value in pairs), "write each --given as NAME=VALUE")
    require(len(dict(pairs)) == len(set(pairs)), "--given names a variable with two values")
    answer = ab.infer(model, evidence=evidence, given={k.strip(): v.strip() for k, v in pairs})
    if mar:
        answer.write_mar(mar)
    if pr:
        answer.write_pr(pr)
    if samples:
        rows = [list(row.values()) for row in answer.sample(n, seed=seed)]
        write_table(samples, list(answer.variables), rows)
    result = {name: getattr(answer, name) for name in ("method", "reliable", "log_z")}
    if general.json:
        return result | {"marginals": answer.marginals, "best": answer.best}
    return result | {
        f"P({name})": "  ".join(f"{value} {p:.4f}" for value, p in chances.items())
        for name, chances in answer.marginals.items()
    }

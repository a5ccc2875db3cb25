from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import anabranch as ab
from anabranch.cli.common import STARTED, Result, check_outputs, command, verdict
from anabranch.cli.options import General, Method, Seed
from anabranch.errors import require


@command
def infer(
    model: Path,
    *,
    evidence: Path | None = None,
    given: list[str] | None = None,
    method: Method = "auto",
    seconds: float | None = None,
    steps: int | None = None,
    mar: Path | None = None,
    pr: Path | None = None,
    samples: Path | None = None,
    n: Annotated[int, Parameter(name=["-n", "--n"])] = 1000,
    seed: Seed = 0,
    general: General = General(),
) -> Result:
    """Give the marginals, log Z and best assignments of a graphical model.

    Parameters
    ----------
    model
        A .uai or .bif file.
    evidence
        A UAI evidence file.
    given
        NAME=VALUE; repeat it for each observed variable.
    method
        auto is exact if elimination is cheap, and otherwise trains a sampler.
    seconds
        The sampler's budget of wall time (60). It stops sooner if its errors are tiny.
    steps
        A budget of training steps instead, so that the seed fixes the result.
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

    check_outputs([model, evidence], [mar, pr, samples], n)
    pairs = [entry.partition("=")[::2] for entry in given or []]
    require(all(value for _, value in pairs), "write each --given as NAME=VALUE")
    require(len(dict(pairs)) == len(set(pairs)), "--given names a variable with two values")
    answer = ab.infer(
        model,
        evidence=evidence,
        given={name.strip(): value.strip() for name, value in pairs},
        method=method,
        seconds=seconds,
        steps=steps,
        seed=seed,
        started=STARTED,
    )
    if mar:
        answer.write_mar(mar)
    if pr:
        answer.write_pr(pr)
    if samples:
        rows = [list(row.values()) for row in answer.sample(n, seed=seed)]
        write_table(samples, list(answer.variables), rows)
    result = verdict(answer, general) | {"log_z": answer.log_z, "log_z_error": answer.log_z_error}
    if general.json:
        found = answer.best_assignments()
        return result | {
            "marginals": answer.marginals,
            "marginal_errors": answer.marginal_errors,
            "best": found[0][0],
            "best_assignments": [{"values": row, "log_probability": p} for row, p in found],
        }

    def cell(name: str, value: str) -> str:
        error = answer.marginal_errors[name][value]
        return f"{value} {answer.marginals[name][value]:.4f}" + f" ± {error:.4f}" * (error > 0)

    return result | {
        f"P({name})": "  ".join(cell(name, value) for value in values)
        for name, values in answer.variables.items()
    }

"""What the commands that give a posterior over graphs share."""

from dataclasses import dataclass
from typing import Any, Literal

from cyclopts import Group, Parameter

from anabranch.cli.options import Seed
from anabranch.errors import InputError, require

LIKELY = 0.2


@Parameter(name="*", group=Group("Posterior", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class GraphOptions:
    method: Literal["auto", "exact", "gflownet", "mcmc"] = "auto"
    """auto is exact for few nodes. gflownet trains, then corrects by chains; mcmc is those."""
    seconds: float | None = None
    """A sampler's budget of wall time."""
    steps: int | None = None
    """A budget of training steps instead, so that the seed fixes the result."""
    seed: Seed = 0
    edge_prior: float | None = None
    """Each edge's probability before the data."""
    max_parents: int | None = None
    """The most parents of a node."""
    require: list[str] | None = None
    """An edge that must be there, as 'A->B'; repeat it for each."""
    forbid: list[str] | None = None
    """An edge that must not."""
    belief: list[str] | None = None
    """An edge's own prior, as 'A->B=0.9'."""
    sheet: str | None = None
    """A workbook's sheet."""
    encoding: str | None = None
    """A text file's encoding, if it is not UTF-8."""

    def arguments(self) -> dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if value is not None}
        try:
            pairs = (entry.rpartition("=")[::2] for entry in given.pop("belief", []))
            beliefs = {edge: float(chance) for edge, chance in pairs}
        except ValueError as error:
            raise InputError("write each --belief as 'A->B=0.9'") from error
        edges = {
            "required": [*map(_edge, given.pop("require", []))],
            "forbidden": [*map(_edge, given.pop("forbid", []))],
            "beliefs": {_edge(edge): chance for edge, chance in beliefs.items()},
        }
        return given | edges


def _edge(text: str) -> tuple[str, ...]:
    ends = tuple(end.strip() for end in text.split("->"))
    require(len(ends) == 2, f"write an edge as 'A->B', in quotes, not {text!r}")
    return ends


def edge_lines(found: Any) -> dict[str, Any]:
    """The notes, then the likely edges; a star marks those of the best graph."""
    best, names = found.to_networkx(), found.variables
    lines = {
        f"{'*' if best.has_edge(a, b) else ' '} {a} -> {b}": (p, found.edge_error[i, j])
        for i, a in enumerate(names)
        for j, b in enumerate(names)
        if (p := found.edge_probability[i, j]) >= LIKELY or best.has_edge(a, b)
    }
    return (
        {f"note {i}": note for i, note in enumerate(found.notes, 1)}
        | {"edges": "probability; * is in the best graph" if lines else "none is likely"}
        | {
            edge: f"{p:.3f}" + f" ± {error:.3f}" * bool(error)
            for edge, (p, error) in sorted(lines.items(), key=lambda item: -item[1][0])
        }
    )

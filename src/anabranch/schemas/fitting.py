"""Phase 3: from a log to a schema."""

from dataclasses import fields
from typing import Any

from anabranch.errors import require
from anabranch.posterior.solve import Method, solve
from anabranch.schemas import validation
from anabranch.schemas.likelihood import Kind, choose_kind, plain_rule, target_for
from anabranch.schemas.log import Log
from anabranch.schemas.schema import Schema
from anabranch.training.budget import Budget


def fit(
    log: Log,
    method: Method,
    budget: Budget,
    seed: int = 0,
    kind: Kind = "auto",
    validate: bool = True,
    **prior: Any,
) -> Schema:
    never = [name for j, name in enumerate(log.events) if not log.present[:, j].any()]
    require(len(never) < len(log.events), "no event ever happens in the log")
    log = log.over([name for name in log.events if name not in never])
    kind = choose_kind(log, kind)
    target = target_for(log, kind, **prior)
    checked = validation.held_out(log, kind) if validate else {}
    found = solve(target, method, budget, seed, search=True, start=plain_rule(log))
    schema = Schema(
        **{f.name: getattr(found, f.name) for f in fields(found)}, log=log, likelihood=kind
    )
    schema.edge_error = found.edge_error
    schema.notes = log.notes + [f"Left out, as never happening: {', '.join(never)}."] * bool(never)
    schema.details["episodes"] = len(log)
    problems = validation.unexplained(log, schema.parents, schema.is_any(schema.parents))
    schema.validation = checked | {"unexplained": problems}
    return schema

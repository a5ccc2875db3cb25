import json
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

import anabranch as ab
from anabranch.cli.common import STARTED, Result, check_outputs, command, verdict
from anabranch.cli.graph_options import GraphOptions, edge_lines
from anabranch.cli.options import General, Seed
from anabranch.errors import require

app = App(name="schema", help="Learn which events must come before which.", sort_key=17)


@app.command
@command
def learn(
    *logs: str,
    episode: str | None = None,
    event: str | None = None,
    time: str | None = None,
    time_format: str | None = None,
    minari: str | None = None,
    env: str | None = None,
    env_arg: list[str] | None = None,
    env_steps: int = 100_000,
    success: str | None = None,
    detector: Literal["auto", "named", "changes", "conspec"] = "auto",
    probes: Literal["adaptive", "each", "pairs", "none"] = "adaptive",
    likelihood: Literal["auto", "gates", "steps"] = "auto",
    baseline: Annotated[bool, Parameter(negative=())] = False,
    out: Path | None = None,
    export: list[Path] | None = None,
    options: GraphOptions = GraphOptions(),
    general: General = General(),
) -> Result:
    """Learn a schema from event logs, recorded episodes or an environment.

    Parameters
    ----------
    logs
        Tables, .jsonl or .xes files. With no input at all, a small sample log.
    episode
        The column of episodes or cases, if its name is not a usual one.
    event
        The column of events or activities.
    time
        The column of times. Without one, the rows are in order.
    time_format
        How dates are written, such as '%d/%m/%Y %H:%M'.
    minari
        A Minari data set's id or folder.
    env
        A Gymnasium id, or file.py:name.
    env_arg
        NAME=VALUE for the environment; repeat it for each.
    env_steps
        Steps to take in it, probes included.
    success
        file.py:name of a function of an observation and its info, or of a recorded episode.
    detector
        How events are found in observations.
    probes
        Which events to withhold in the environment.
    likelihood
        gates is for events that run side by side, and steps for one step at a time.
    baseline
        Also give the graph that tests of independence find.
    out
        Save the schema in this new folder.
    export
        Write a .csv of all probabilities, an .html report, or the graph as .dot, .svg or .png.
    """
    from anabranch.formats.code import names_code

    # A name that is no file, and ends as Gymnasium's ids do, is an environment.
    if len(logs) == 1 and env is None and not Path(logs[0]).is_file():
        is_env = names_code(logs[0]) or logs[0].rpartition("-v")[2].isdecimal()
        logs, env = ((), logs[0]) if is_env else (logs, None)
    _check(export, logs)
    schema = ab.schemas.learn(
        list(logs) or (None if env or minari else ab.schemas.SAMPLE),
        episodes=minari,
        env=env,
        env_kwargs=dict(map(_argument, env_arg or [])),
        env_steps=env_steps,
        success=success,
        detector=detector,
        probes=probes,
        likelihood=likelihood,
        episode=episode,
        event=event,
        time=time,
        time_format=time_format,
        out=out,
        started=STARTED,
        **options.arguments(),
    )
    more = (
        {"baseline_edges": list(ab.schemas.dependency_graph(schema.log).edges)} if baseline else {}
    )
    return _described(schema, export, general) | more


@app.command
@command
def show(
    folder: Path,
    *,
    done: list[str] | None = None,
    goal: str | None = None,
    collapse: list[str] | None = None,
    validate: list[Path] | None = None,
    export: list[Path] | None = None,
    samples: Path | None = None,
    n: Annotated[int, Parameter(name=["-n", "--n"])] = 1000,
    general: General = General(),
) -> Result:
    """Query a saved schema.

    Parameters
    ----------
    folder
        From `schema learn --out` or `schema solve`.
    done
        An event that has happened, to see what is ready next; repeat it for each.
    goal
        Keep only this event and what leads to it.
    collapse
        An event of a sub-schema to show as one step; repeat it for each.
    validate
        A log of new episodes to predict.
    export
        Write a .csv of all probabilities, an .html report, or the graph as .dot, .svg or .png.
    samples
        Write the edges of sampled graphs to this CSV file.
    n
        How many graphs.
    """
    _check(export, validate or [], samples, n)
    schema = ab.schemas.Schema.load(folder)
    schema = schema if goal is None else schema.sub_schema(goal)
    if validate:
        schema.validation = schema.validate(validate)
    schema = schema.collapse(collapse) if collapse else schema
    if samples:
        schema.write_samples(samples, n)
    ready = {name: round(p, 3) for name, p in schema.ready(done or []).items() if p > 0}
    return _described(schema, export, general) | {"ready": ready}


@app.command
@command
def solve(
    env: str,
    *,
    steps: int = 200_000,
    out: Path | None = None,
    env_arg: list[str] | None = None,
    from_: Annotated[list[Path] | None, Parameter(name="--from")] = None,
    resume: Annotated[bool, Parameter(negative=())] = False,
    goal: list[str] | None = None,
    until: float | None = None,
    seconds: float | None = None,
    success: str | None = None,
    detector: Literal["auto", "named", "changes", "conspec"] = "auto",
    planner: Literal["schema", "paper", "none"] | None = None,
    method: Literal["auto", "exact", "gflownet", "mcmc"] = "auto",
    report: Path | None = None,
    seed: Seed = 0,
    general: General = General(),
) -> Result:
    """Learn to solve an environment with sparse rewards, by planning with its schema.

    Parameters
    ----------
    env
        A Gymnasium id, or file.py:name.
    steps
        The most steps to take in it, probes included.
    out
        A new folder for the agent and its schema.
    env_arg
        NAME=VALUE for the environment; repeat it for each.
    from_
        An earlier run to start from; repeat it to merge several.
    resume
        Go on with the run in --out, to this many steps in all.
    goal
        An event to pursue in the final test, instead of success; repeat it for each.
    until
        Stop at this rate of success in the last 40 episodes.
    seconds
        Stop practising in time to finish within this.
    success
        file.py:name of a function of an observation and its info.
    detector
        How events are found.
    planner
        schema by default; paper is the schema paper's Algorithm 2, and none uses no graph.
    method
        For the final posterior.
    report
        Write an .html page with the schema, the learning curve and an episode.
    """
    require(report is None or report.suffix == ".html", "the report's name must end in .html")
    require(out or not resume, "--resume needs the run's folder as --out")
    check_outputs([], [report], 0)
    arguments = dict(map(_argument, env_arg or []))
    agent = ab.schemas.solve(
        env,
        steps=steps,
        out=out,
        env_kwargs=arguments,
        from_runs=from_ or (),
        resume=resume,
        goal=goal,
        until=until,
        seconds=seconds,
        success=success,
        detector=detector,
        planner=planner,
        method=method,
        seed=seed,
        progress=True,
        started=STARTED,
    )
    if report and agent.schema:
        agent.write_report(report, env, arguments)
    elif report:
        warnings.warn(f"no events were found, so {report} was not written", stacklevel=1)
    found = _described(agent.schema, None, general) if agent.schema else {"events": [], "edges": []}
    return agent.result | found | agent.result | ({} if general.json else {"probes": None})


def _argument(entry: str) -> tuple[str, Any]:
    name, equals, text = entry.partition("=")
    require(equals, "write each --env-arg as NAME=VALUE")
    try:
        return name, json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return name, text


def _check(export: list[Path] | None, inputs: Any, samples: Path | None = None, n: int = 0) -> None:
    from anabranch.posterior.result import require_export
    from anabranch.schemas.schema import SCHEMA_EXPORTS

    for path in export or []:
        require_export(path, SCHEMA_EXPORTS)
    check_outputs([*map(Path, inputs)], [*(export or []), samples], n)


def _described(schema: Any, export: list[Path] | None, general: General) -> Result:
    for path in export or []:
        schema.write(path)
    result = verdict(schema, general) | {"likelihood": schema.likelihood} | schema.details
    graph, checks = schema.shown(), dict(schema.validation)
    any_of = [name for name, gate in graph.nodes(data="gate") if gate == "or"]
    if not general.json:
        problems = {f"not explained {i}": x for i, x in enumerate(checks.pop("unexplained", []), 1)}
        held_out = {f"held-out {name}": value for name, value in checks.items()}
        gates = {"any one parent is enough for": ", ".join(any_of) or None}
        habits = {"habits": ", ".join(" -> ".join(edge) for edge in schema.habits) or None}
        return (
            result | {"relevance": None} | problems | held_out | edge_lines(schema) | gates | habits
        )
    return result | {
        "notes": schema.notes,
        "events": schema.events,
        "edges": schema.edges,
        "or_gates": any_of,
        "edge_kinds": list(graph.edges(data="kind")),
        "edge_probability": schema.edge_probability.tolist(),
        "ancestor_probability": schema.ancestor_probability.tolist(),
        "blocks": schema.blocks().as_dict(),
        "validation": checks,
    }

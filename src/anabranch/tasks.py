"""Environments by name or file, and how a run folder remembers them."""

import inspect
import json
from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import Any

from anabranch import envs
from anabranch.envs.rewards import TableReward
from anabranch.envs.space import Space
from anabranch.errors import InputError, require
from anabranch.formats.code import describe_failure, load_named, names_code
from anabranch.formats.scores import TABLE_SUFFIXES, read_log_rewards
from anabranch.formats.text import plain


def _blocksworld(
    horizon: int = 6, blocks: int = 4, instance: int = 0, sample: Any = "states"
) -> Any:
    from anabranch import planning

    return planning.Environment(planning.blocksworld(blocks, instance), horizon, sample)


def _planning(problem: str, domain: str | Path, horizon: int, sample: Any = "states") -> Any:
    from anabranch import planning

    return planning.Environment(planning.Task.read(domain, problem), horizon, sample)


BUILT_IN: dict[str, Callable[..., Any]] = {
    "hypergrid": envs.Hypergrid,
    "chain": envs.chain,
    "permuted-chain": envs.permuted_chain,
    "factorgraphs1": envs.factor_graphs1,
    "ising": envs.Ising,
    "sequences": envs.Sequences,
    "mutants": envs.Mutants,
    "sets": envs.Sets,
    "dags": envs.DAGs,
    "blocksworld": _blocksworld,
}
SPACES: dict[str, Callable[..., Any]] = {
    kind.__name__: kind for kind in (envs.FactorGraph, *BUILT_IN.values()) if inspect.isclass(kind)
}


def build(task: str | Path, unscored: bool = False, **options: Any) -> Any:
    """A built-in name, a UAI model, a table of sequences, or `file.py:name`.

    An `unscored` space needs no reward, as a campaign never calls one.
    """
    task, temperatures = str(task), options.pop("temperatures", None)
    if temperatures:
        listed: Any = [temperatures] if isinstance(temperatures, Real) else temperatures
        return envs.Conditional(build(task, **options), temperatures=listed)
    for name in options.keys() & {"items", "nodes"}:
        options[name] = _names(options[name])
    suffix = Path(task).suffix.lower()
    if names_code(task):
        return _call(task, lambda: _user_environment(task), options)
    if suffix == ".uai":
        return _call(task, envs.FactorGraph.read, options | {"path": task})
    if suffix == ".pddl":
        return _call(task, _planning, options | {"problem": task})
    if suffix in TABLE_SUFFIXES:
        table = _reward(task, options)
        found = spanned_by(list(table.log_rewards)) | options | {"log_reward": table}
        return _call(task, envs.Sequences, found)
    require(
        task.lower() in BUILT_IN,
        f"{task}: a task is one of {', '.join(BUILT_IN)}; a .uai model; a .pddl problem; "
        "a .csv table of sequences; or file.py:name",
    )
    make = BUILT_IN[task.lower()]
    if "log_reward" in inspect.signature(make).parameters:
        if "reward" in options:
            options["log_reward"] = _reward(options.pop("reward"), options)
        elif unscored:
            options["log_reward"] = TableReward({})
    return _call(task, make, options)


def _names(given: Any) -> Any:
    """A list or text, with commas between the names; or one number."""
    entries = [given] if isinstance(given, str) else given
    if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
        return given
    words = [word.strip() for entry in entries for word in entry.split(",")]
    return int(words[0]) if len(words) == 1 and words[0].isdecimal() else words


def read_data(path: str | Path, task: Any, options: dict[str, Any]) -> Any:
    """Earlier scores. Unless the task is a table too, it takes the table's options for itself."""
    names = str(task), str(options.get("reward"))
    take = (
        options.get if any(Path(n).suffix.lower() in TABLE_SUFFIXES for n in names) else options.pop
    )
    return read_log_rewards(path, *(take(key, None) for key in ("column", "encoding", "sheet")))


def option_names() -> set[str]:
    """Those that `build` takes for one task or another."""
    makers: list[Any] = [*BUILT_IN.values(), envs.FactorGraph.read, _planning, TableReward.read]
    names = {name for make in makers for name in inspect.signature(make).parameters}
    return names | {"temperatures"}


def _call(task: str, make: Callable[..., Any], options: dict[str, Any]) -> Any:
    parameters = inspect.signature(make).parameters

    def flags(names: Any) -> str:
        return ", ".join(f"--{n.replace('log_reward', 'reward').replace('_', '-')}" for n in names)

    unknown = [name for name in options if name not in parameters]
    missing = [n for n, p in parameters.items() if p.default is p.empty and n not in options]
    require(not unknown, f"{task} does not take {flags(unknown)}")
    require(not missing, f"{task} needs {flags(missing)}")
    return make(**options)


def _user_environment(name: str) -> Any:
    found = load_named(name)
    try:
        return found() if inspect.isclass(found) or inspect.isfunction(found) else found
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{name}: {describe_failure(error)}") from error


def _reward(name: str, options: dict[str, Any]) -> Any:
    """Takes the options that belong to a table out of `options`."""
    if names_code(name):
        return load_named(name)
    reading = {
        key: options.pop(key)
        for key in ("column", "default", "encoding", "sheet")
        if key in options
    }
    return TableReward.read(name, **reading)


def spanned_by(words: list[str]) -> dict[str, Any]:
    """The alphabet and the lengths of the sequences that a table lists."""
    letters = set("".join(words))
    # "acgt" beside "ACGT" is a slip of case, unless that makes two words one.
    is_slip = all(word in (word.lower(), word.upper()) for word in words)
    if is_slip and len({word.upper() for word in words}) == len(set(words)):
        folded = {letter.upper() for letter in letters}
        letters = folded if len(folded) < len(letters) else letters
    require(
        "[" not in letters, "the table's objects are not sequences; name their space as the task"
    )
    for word in words:
        require(word.isprintable() and " " not in word, f"the sequence {word!r} has a blank in it")
    lengths = [len(word) for word in words]
    return {
        "alphabet": "".join(sorted(letters)),
        "length": max(lengths),
        "min_length": min(lengths),
    }


def describe(env: Any) -> dict[str, Any]:
    """Data from which `rebuild` makes the environment, or what it lacks to do so."""
    if isinstance(env, envs.Conditional):
        kind = "temperatures" if env.log_reward is None else "goals"
        return {"kind": "Conditional", "env": describe(env.env), kind: plain(env.listed.words)}
    if type(env).__module__ == "anabranch.planning.environment":
        arguments = {name: getattr(env, name) for name in ("horizon", "sample", "at_most")}
        return {"kind": "Planning", "texts": list(env.task.texts), "arguments": arguments}
    if type(env) not in SPACES.values():
        return {"kind": "code", "name": type(env).__name__}
    assert isinstance(env, Space)
    arguments = {k: v if isinstance(v, dict) else plain(v) for k, v in env.arguments.items()}
    task: dict[str, Any] = {"kind": type(env).__name__, "arguments": arguments}
    if isinstance(reward := env.log_reward, TableReward):
        task["table"] = {"log_rewards": dict(reward.log_rewards), "default": reward.default}
    elif getattr(reward.function, "__self__", None) is not env:
        task["reward"] = "code"
    return task


def rebuild(task: dict[str, Any], log_reward: Any = None) -> Any:
    """Runs no code of the user's: a reward that was code must be given again."""
    again = (
        "and a run never executes code by itself: name it again with --task file.py:name "
        "(in Python, env=)"
    )
    require(
        task["kind"] != "code" and "goals" not in task, f"the run's environment is code, {again}"
    )
    if task["kind"] == "Conditional":
        return envs.Conditional(rebuild(task["env"], log_reward), temperatures=task["temperatures"])
    arguments = dict(task["arguments"])
    if task["kind"] == "Planning":
        from anabranch import planning

        return planning.Environment(planning.Task(*task["texts"]), **arguments)
    if "reward" in task:
        require(
            log_reward is not None,
            f"the run's reward is code, {again}, or just the reward with --reward (log_reward=)",
        )
        arguments["log_reward"] = load_named(log_reward) if names_code(log_reward) else log_reward
    elif "table" in task:
        arguments["log_reward"] = TableReward(**task["table"])
    else:
        arguments.pop("log_reward", None)
    return SPACES[task["kind"]](**arguments)


def reopen(folder: Path, task: dict[str, Any], env: Any, log_reward: Any) -> Any:
    """The stored task's environment or, if one is given, that one once it is seen to match."""
    try:
        if env is None:
            return rebuild(task, log_reward)
        env = as_environment(env)
        require(
            json.dumps(task, sort_keys=True) == json.dumps(describe(env), sort_keys=True),
            f"it was made with another environment ({task.get('name', task['kind'])}), "
            "or other settings of it",
        )
        return env
    except InputError as error:
        raise InputError(f"{folder}: {error}") from error
    except (KeyError, TypeError) as error:
        raise InputError(f"{folder}: its task is damaged ({error!r})") from error


def as_environment(env: Any) -> Any:
    return build(env) if isinstance(env, str | Path) else env

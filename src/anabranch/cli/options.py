"""Groups of options that the commands share."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, validators

from anabranch.errors import require

Seed = Annotated[
    int,
    Parameter(
        help="Fixes the result; give another for other samples.",
        validator=validators.Number(gte=0, lt=2**31),
    ),
]
Method = Literal["auto", "exact", "gflownet"]
Names = Annotated[list[str] | None, Parameter(consume_multiple=True)]


@Parameter(name="*", group=Group("Task", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class TaskOptions:
    dims: int | None = None
    """hypergrid: dimensions (4)."""
    size: int | None = None
    """hypergrid: points along a side (20). ising: sites along a side (4). sets: items in each."""
    reward: str | None = None
    """hypergrid: sparse, easy, deceptive or cosine. Other spaces: file.py:name, or a CSV table."""
    evidence: Path | None = None
    """A UAI model's evidence file."""
    order: str | None = None
    """Models and ising: any or fixed. sequences: left-to-right, ends or any."""
    variables: int | None = None
    """chain, permuted-chain, factorgraphs1: variables (N)."""
    values: int | None = None
    """chain, permuted-chain, factorgraphs1: values of each variable (K)."""
    scale: float | None = None
    """chain, factorgraphs1: the scale of the random factors."""
    factor: float | None = None
    """chain: the weight of the pair factors."""
    instance: int | None = None
    """chain, permuted-chain, factorgraphs1, blocksworld: which random one."""
    coupling: float | None = None
    """ising: between neighbours."""
    field: float | None = None
    """ising: on each spin."""
    periodic: bool | None = None
    """ising: whether the edges wrap around."""
    alphabet: str | None = None
    """sequences, mutants: the letters."""
    length: int | None = None
    """sequences: the greatest length."""
    min_length: int | None = None
    """sequences: the least length."""
    parent: str | None = None
    """mutants: the word to start from."""
    max_mutations: int | None = None
    """mutants: the most changed positions."""
    fixed: Annotated[list[int] | None, Parameter(consume_multiple=True)] = None
    """mutants: positions that never change, from 0."""
    items: Names = None
    """sets: the items."""
    min_size: int | None = None
    """sets: the fewest items."""
    max_size: int | None = None
    """sets: the most items."""
    repeats: int | None = None
    """sets: how often an item may appear."""
    nodes: Names = None
    """dags: the nodes' names, or their number."""
    max_parents: int | None = None
    """dags: the most parents of a node."""
    blocks: int | None = None
    """blocksworld: how many (4)."""
    domain: Path | None = None
    """A PDDL problem's domain file."""
    horizon: int | None = None
    """blocksworld (6), PDDL: the steps of every trajectory."""
    sample: Literal["states", "plans"] | None = None
    """blocksworld, PDDL: final states, or the plans that lead to them."""
    column: str | None = None
    """A table's column of scores: log R if it is named log_reward, else R."""
    default: float | None = None
    """The log-reward of an object that the table lacks. Write --default=-inf for none."""
    encoding: str | None = None
    """A table's encoding, if it is not UTF-8."""
    sheet: str | None = None
    """A workbook's sheet."""
    temperatures: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None
    """Train one conditional sampler for all of these reward temperatures."""

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def build(self, task: str, given: dict[str, Any] | None = None) -> Any:
        from anabranch import tasks

        if self.evidence is None and Path(f"{task}.evid").is_file():
            print(f"No evidence is used. To use it, add --evidence {task}.evid", file=sys.stderr)
        return tasks.build(task, **self.given() if given is None else given)


@Parameter(name="*", group=Group("Your code, if the run used it", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class UserCode:
    task: str | None = None
    """The environment, as file.py:name."""
    reward: str | None = None
    """A built-in space's reward, as file.py:name."""
    policy: str | None = None
    """The policy, as file.py:name."""

    def arguments(self) -> dict[str, Any]:
        return {"env": self.task, "log_reward": self.reward, "policy": self.policy}


@Parameter(name="*", group=Group("Campaign", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class CampaignOptions:
    folder: Annotated[Path, Parameter(name="--campaign")] = Path("campaign")
    """The campaign's folder."""
    task: str | None = None
    """Its space, when it starts: sequences, mutants, sets, dags, or (every time) file.py:name."""
    minimize: bool | None = None
    """When it starts: lower values are better."""

    def environment(self, options: TaskOptions, words: list[str] | None = None) -> Any:
        """None leaves it to the folder."""
        from anabranch import tasks

        given = {
            k: v for k, v in options.given().items() if k not in ("column", "encoding", "sheet")
        }
        if self.task is not None:
            return tasks.build(self.task, unscored=True, **given)
        if words is None or (self.folder / "campaign.json").exists():
            require(not given, "the options of a space need --task")
            return None
        space = tasks.spanned_by(words) | given
        print("The space is the sequences with", json.dumps(space), file=sys.stderr)
        return tasks.build("sequences", unscored=True, **space)


@Parameter(name="*", group=Group("General", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class General:
    json: Annotated[bool, Parameter(negative=())] = False
    """Print one JSON object."""
    config: Path | None = None
    """A TOML file that gives any option; flags override it."""


@Parameter(name="*", group=Group("Several processes", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class Processes:
    coordinator: str | None = None
    """HOST:PORT of process 0. Start the same command in each process."""
    processes: int | None = None
    """How many there are."""
    process: int | None = None
    """Which this is, from 0."""

    def join(self) -> dict[str, int]:
        """Gives the option that uses the devices of all of them."""
        if all(value is None for value in vars(self).values()):
            return {}
        require(
            self.coordinator and self.process in range(self.processes or 0),
            "give --coordinator HOST:PORT, --processes N, and --process from 0 to N - 1",
        )
        import jax

        jax.distributed.initialize(
            self.coordinator, self.processes, self.process, cluster_detection_method="deactivate"
        )
        return {"devices": jax.device_count()}


def parse_condition(text: str | None) -> Any:
    """A number or a vector if it reads as one; else a label."""
    try:
        return None if text is None else json.loads(text)
    except ValueError:
        return text


def with_config_file(tokens: list[str]) -> list[str]:
    """Adds the file's options as flags, so that they are checked as flags are."""
    words = [
        word
        for token in tokens
        for word in (token.split("=", 1) if token.startswith("--") else [token])
    ]
    if "--config" not in words[:-1]:
        return tokens
    from anabranch.formats.text import read_toml

    options = read_toml(words[words.index("--config") + 1])
    tables = [value for value in options.values() if isinstance(value, dict)]
    flat = {
        k: v for table in [options, *tables] for k, v in table.items() if not isinstance(v, dict)
    }
    extra = []
    for name, value in flat.items():
        flag = name.lower().replace("_", "-")
        if not {f"--{flag}", f"--no-{flag}"} & set(words):
            values = value if isinstance(value, list) else [value]
            extra += [f"--{flag}={v}" for v in values]
    return [*tokens, *extra]

"""A campaign that lives in a folder."""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from anabranch import tasks
from anabranch.design.campaign import Campaign
from anabranch.envs.rewards import TableReward
from anabranch.errors import require
from anabranch.formats.code import load_named, names_code
from anabranch.formats.files import write_atomically
from anabranch.training.folder import FORMAT, locked, read_record, require_format


@contextmanager
def campaign(
    folder: str | Path, env: Any = None, *, minimize: bool | None = None, surrogate: Any = None
) -> Iterator[Campaign]:
    """Opens the campaign, or starts it if `env` is given. Only one process has it at a time."""
    folder = Path(folder)
    record = folder / "campaign.json"
    require(
        env is not None or record.exists(),
        f"{folder}: no campaign is there; start one with `tell`, or name its space with --task",
    )
    surrogate = load_named(surrogate) if names_code(surrogate) else surrogate
    surrogate = surrogate() if inspect.isclass(surrogate) else surrogate
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        journal = folder / "events.jsonl"
        # Until something is recorded, a mistaken start can be made again.
        if env is not None and not journal.exists():
            start = {"format": FORMAT, "minimize": bool(minimize), "task": tasks.describe(env)}
            write_atomically(record, json.dumps(start).encode())
        stored = require_format(read_record(record), folder)
        require(
            minimize in (None, stored["minimize"]), f"{folder}: a campaign cannot change its aim"
        )
        env = tasks.reopen(folder, stored["task"], env, TableReward({}))
        yield Campaign(env, surrogate=surrogate, minimize=stored["minimize"], journal=journal)

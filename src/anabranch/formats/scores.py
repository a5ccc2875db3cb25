"""Tables of objects and their scores."""

import math
from pathlib import Path

from anabranch.errors import InputError, require
from anabranch.formats.cells import WORKBOOKS
from anabranch.formats.tables import Table, read_table

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", *WORKBOOKS)
OBJECT_TITLES = ("object", "sequence", "seq", "variant", "smiles")
LABEL_TITLES = ("id", "name", "well", "plate", "sample", "date")


def object_column(table: Table) -> int:
    """The one with a usual name, else the first of words that is not a label."""
    titles = [title.lower() for title in table.header]
    named = [titles.index(title) for title in OBJECT_TITLES if title in titles]
    unlabelled = [i for i, title in enumerate(titles) if title not in LABEL_TITLES]
    worded = [i for i in unlabelled if not table.has_numbers(i)]
    # Words of digits, such as 0110, can be told from scores only by their place.
    found = named or worded or [0] * (len(titles) == 2)
    require(found, f"{table.path}: no column holds the objects; name one `object` or `sequence`")
    return found[0]


def read_log_rewards(
    path: str | Path,
    column: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> dict[str, float]:
    """A column named `log_reward` holds log R, and any other holds R itself."""
    table = read_table(path, encoding, sheet)
    titles = [title.lower().replace(" ", "_").replace("-", "_") for title in table.header]
    objects = object_column(table)
    if column is not None:
        scores = [table.column(column)]
    else:
        scores = [titles.index(title) for title in ("log_reward", "reward") if title in titles][:1]
        others = [i for i, title in enumerate(titles) if i != objects and title not in LABEL_TITLES]
        scores = scores or [i for i in others if table.has_numbers(i)]
    require(
        len(scores) == 1,
        f"{path}: name the column of scores with --column; the columns are "
        + ", ".join(table.header),
    )
    name, log_rewards = table.header[scores[0]], dict[str, float]()
    rows = zip(table.filled(objects), table.numbers(scores[0]), table.lines, strict=True)
    for obj, value, line in rows:
        if not value < math.inf:
            raise InputError(f"{path}, line {line}: {obj} has no finite {name}")
        if titles[scores[0]] != "log_reward":
            if value < 0:
                raise InputError(
                    f"{path}, line {line}: a reward cannot be negative ({value}); "
                    "if the column holds logarithms, name it log_reward"
                )
            value = math.log(value) if value else -math.inf
        if log_rewards.setdefault(obj, value) != value:
            raise InputError(f"{path}, line {line}: {obj} appears again with another {name}")
    return log_rewards

"""A lab's table of results."""

import math
import re
from pathlib import Path

from anabranch.errors import require
from anabranch.formats.scores import object_column
from anabranch.formats.tables import read_table

# Columns that a proposal file has, or that name a well; none of them is a result.
NOT_RESULTS = {
    "predicted",
    "uncertainty",
    "id",
    "well",
    "plate",
    "row",
    "column",
    "round",
    "replicate",
}
RESULTS = ("value", "result", "measured", "log_reward", "reward")


def read_results(
    path: str | Path,
    column: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> list[tuple[str, float]]:
    """Objects and values; NaN for a failed well, which is an empty cell or a word.

    Replicates are repeated rows, or columns whose names differ only in a number.
    """
    table = read_table(path, encoding, sheet)
    titles, objects = [title.lower() for title in table.header], object_column(table)
    if column is not None:
        columns = [table.column(column)]
    else:
        others = [i for i, title in enumerate(titles) if i != objects and title not in NOT_RESULTS]
        columns = [i for i in others if table.has_numbers(i)] or others
        if len({re.sub(r"\d+", "", titles[i]) for i in columns}) > 1:
            columns = [i for i in columns if titles[i] in RESULTS][:1]
    require(
        columns,
        f"{path}: name the column of results with --column; the columns are "
        + ", ".join(table.header),
    )
    texts = table.filled(objects)
    return [
        (text, value if math.isfinite(value) else math.nan)
        for i in columns
        for text, value in zip(texts, table.numbers(i, words_are_missing=True), strict=True)
    ]

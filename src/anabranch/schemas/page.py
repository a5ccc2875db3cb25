"""A schema as one HTML page."""

from pathlib import Path
from typing import Any

from anabranch.draw.networks import picture_drawing
from anabranch.draw.pages import render


def write_page(schema: Any, path: str | Path, **more: Any) -> None:
    pictures = {name: picture_drawing(array) for name, array in schema.pictures.items()}
    page = render(
        "anabranch.schemas", schema=schema, graph=schema.shown(), pictures=pictures, **more
    )
    Path(path).write_text(page, encoding="utf-8")

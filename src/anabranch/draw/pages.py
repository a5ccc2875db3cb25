"""Self-contained HTML pages, in which all text is escaped."""

import base64
from typing import Any

import jinja2
from matplotlib.figure import Figure

from anabranch.draw.charts import as_svg


def render(package: str, **values: Any) -> str:
    """Fills in the package's `page.html`."""
    loaders = [jinja2.PackageLoader(name, ".") for name in (package, "anabranch.draw")]
    pages = jinja2.Environment(loader=jinja2.ChoiceLoader(loaders), autoescape=True)
    pages.filters.update(image=_image, number=_number)
    return pages.get_template("page.html").render(**values)


def _image(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(as_svg(figure)).decode()


def _number(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1 else f"{value:,.3f}"
    return f"{value:,}" if isinstance(value, int) else ""

"""Fills the HTML templates, and embeds charts so that a page needs no other file."""

import io
import math
from functools import cache
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from localsvm._messages import format_number, plural

_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def render(template: str, **values: Any) -> str:
    """Fill a template. Every value is HTML-escaped, except what `as_svg` returns."""
    return _environment().get_template(template).render(values)


def as_svg(figure: Figure, label: str) -> Markup:
    """Return the figure as an inline `<svg>`. `label` describes it for screen readers."""
    text = io.StringIO()
    # Matplotlib salts its SVG ids at random. The label makes them repeatable, and unique per chart.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": label}):
        figure.savefig(text, format="svg", metadata=_NO_METADATA)
    _, rest = text.getvalue().split("<svg", 1)
    return Markup('<svg role="img" aria-label="{}"').format(label) + Markup(rest)


def _percent(share: float, digits: int = 1) -> str:
    return "–" if math.isnan(share) else f"{share:.{digits}%}"


def _points(difference: float) -> str:
    """Format a difference of shares in percentage points, with a sign unless it rounds to zero."""
    text = f"{100 * difference:+.1f}"
    return text.replace("-", "−") if float(text) else text[1:]


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("localsvm._report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": _percent,
        "amount": format_number,
        "limit": lambda share: f"{100 * share:g}%",
        "number": "{:,}".format,
        "plural": plural,
        "points": _points,
        "times": lambda factor: "–" if math.isnan(factor) else f"{factor:.1f}×",
    }
    return environment

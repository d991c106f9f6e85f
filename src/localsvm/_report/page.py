"""Templates and figures, made into one page that needs no other file."""

import io
from functools import cache
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def render(template: str, **values: Any) -> str:
    """Every value is escaped, except what `as_svg` returns."""
    return _environment().get_template(template).render(values)


def as_svg(figure: Figure, label: str) -> Markup:
    """The figure as an element. `label` says what it shows, to readers who cannot see it."""
    text = io.StringIO()
    # A fixed salt gives the same page each time, and ids that differ between its figures.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": label}):
        figure.savefig(text, format="svg", metadata=_NO_METADATA)
    _, rest = text.getvalue().split("<svg", 1)
    return Markup('<svg role="img" aria-label="{}"').format(label) + Markup(rest)


def _percent(share: float, digits: int = 1) -> str:
    return "–" if share != share else f"{share:.{digits}%}"


def _signed(number: float, spec: str = ",") -> str:
    text = f"{number:+{spec}}"
    return text.replace("-", "−") if text.strip("+-0.") else text[1:]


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
        "limit": lambda share: f"{100 * share:g}%",
        "number": "{:,}".format,
        "signed": _signed,
        "points": lambda share: _signed(100 * share, ".1f"),
    }
    return environment

"""A comparison as tables and sentences, for the terminal and the report alike."""

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rich.cells import cell_len

from localsvm._compare.scoring import METRICS, TIMES
from localsvm._compare.significance import LEVEL
from localsvm._messages import escape_controls

if TYPE_CHECKING:
    from localsvm._compare.results import Comparison, Survey

_ABSENT = "-"
_WIDTH = 80
_LONGEST_MESSAGE = 300
# With fewer, even a model that wins on them all has p above 5%.
_FEWEST_DATA_SETS = 6


class TextTable(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]


class Sheet(NamedTuple):
    tables: list[TextTable]
    verdict: str
    notes: list[str]


def describe_comparison(result: "Comparison") -> Sheet:
    means, ranked = result.means, result._ranked()
    n_folds = len(result.folds)
    setup = f"{n_folds} {result._fold_kind} fold{'s' * (n_folds > 1)} of {result._n_rows:,} rows"
    header = ["Model", "Accuracy", "Balanced", "AUC", "Brier", "Fit s", "Predict s"]
    rows = [[name, *(_number(means[name][m], m) for m in (*METRICS, *TIMES))] for name in ranked]
    tests = {name: result.test(name, baseline) for name, baseline in pairs_with_baseline(result)}
    lines = [
        [
            name,
            format_gap(test.difference, result.scoring),
            _interval(test.low, test.high, result.scoring),
            _p_value(test.p_corrected),
            _p_value(test.p_plain),
        ]
        for name, test in tests.items()
    ]
    tables = [
        TextTable(f"Means over {setup}", header, rows),
        _against(result, ["95% interval", "p corrected", "p plain"], lines),
    ]
    findings = {name: (test.difference, test.p_corrected) for name, test in tests.items()}
    notes = list(_failures(result))
    if result._encoded:
        notes.append(f"Each fold encoded and scaled the table for {_listed(result._encoded)}.")
    verdict = _verdict(result, findings, "the corrected t-test")
    return Sheet([table for table in tables if table.rows], verdict, notes)


def describe_survey(result: "Survey") -> Sheet:
    scoring, ranked, means = result.scoring, result._ranked(), result.means
    rows = [
        [title, *(_number(result.scores[name][scoring][at], scoring) for name in ranked)]
        for at, title in enumerate(result.comparisons)
    ]
    rows.append(["Mean", *(_number(means[name][scoring], scoring) for name in ranked)])
    tests = {name: result.test(name, baseline) for name, baseline in pairs_with_baseline(result)}
    lines = [
        [
            name,
            format_gap(test.difference, scoring),
            *map(str, test[1:4]),
            _p_value(test.p_wilcoxon),
        ]
        for name, test in tests.items()
    ]
    tables = [
        TextTable(f"Cross-validated {METRICS[scoring].title}", ["Data set", *ranked], rows),
        _against(result, ["Higher", "Equal", "Lower", "p Wilcoxon"], lines),
    ]
    notes = [
        f"On {title}, {failure}"
        for title, comparison in result.comparisons.items()
        for failure in _failures(comparison)
    ]
    if len(result.comparisons) < _FEWEST_DATA_SETS:
        notes.append(f"Wilcoxon's test needs {_FEWEST_DATA_SETS} data sets to show a difference.")
    findings = {name: (test.difference, test.p_wilcoxon) for name, test in tests.items()}
    verdict = _verdict(result, findings, "Wilcoxon's test")
    return Sheet([table for table in tables if table.rows], verdict, notes)


def as_text(sheet: Sheet) -> str:
    tables = [
        "\n".join([escape_controls(table.caption), *_aligned(table)]) for table in sheet.tables
    ]
    wrap = textwrap.TextWrapper(_WIDTH, break_on_hyphens=False).fill
    sentences = (wrap(escape_controls(text)) for text in [sheet.verdict, *sheet.notes])
    return "\n\n".join([*tables, "\n".join(sentences)])


def _aligned(table: TextTable) -> Iterator[str]:
    lines = [[escape_controls(cell) for cell in line] for line in [table.header, *table.rows]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for name, *cells in lines:
        padded = (
            " " * (w - cell_len(cell)) + cell for cell, w in zip(cells, widths[1:], strict=True)
        )
        yield "  ".join(["", name + " " * (widths[0] - cell_len(name)), *padded])


def pairs_with_baseline(result: "Comparison | Survey") -> list[tuple[str, str]]:
    """Each other model with the baseline, where both have a score."""
    means, baseline = result.means, result.baseline
    scored = [name for name in result._ranked() if not np.isnan(means[name][result.scoring])]
    if baseline is None or baseline not in scored:
        return []
    return [(name, baseline) for name in scored if name != baseline]


def _against(result: "Comparison | Survey", header: list[str], rows: list[list[str]]) -> TextTable:
    metric = METRICS[result.scoring]
    unit = ", in points" if metric.is_share else " (lower is better)" if metric.sign < 0 else ""
    caption = f"Difference in {metric.title} from {result.baseline}{unit}"
    return TextTable(caption, ["Model", "Difference", *header], rows)


def _verdict(
    result: "Comparison | Survey", findings: dict[str, tuple[float, float]], test: str
) -> str:
    metric = METRICS[result.scoring]
    if result.best is None:
        return f"No model has a mean {metric.title}, so none is ranked."
    sides: dict[str, list[str]] = {"beats": [], "loses to": [], "cannot be told from": []}
    for name, (difference, p) in findings.items():
        if not np.isnan(p):
            side = "beats" if metric.sign * difference < 0 else "loses to"
            sides[side if p < LEVEL else "cannot be told from"].append(name)
    clauses = [f"{side} {_listed(names)}" for side, names in sides.items() if names]
    verdict = f"{result.best} has the best {metric.title}."
    if clauses:
        verdict += f" By {test} at {LEVEL:.0%}, {result.baseline} {'; it '.join(clauses)}."
    return verdict


def _failures(result: "Comparison") -> Iterator[str]:
    for name in result.scores:
        if messages := [failure.message for failure in result.failures if failure.model == name]:
            reason = textwrap.shorten(messages[0], _LONGEST_MESSAGE)
            yield f"{name} failed on {len(messages)} of {len(result.folds)} folds. {reason}"


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _number(value: float, metric: str) -> str:
    if np.isnan(value):
        return _ABSENT
    if metric in TIMES:
        return f"{value:.2f}"
    return f"{value:.2%}" if METRICS[metric].is_share else f"{value:.4f}"


def format_gap(value: float, metric: str) -> str:
    return f"{100 * value:+.2f}" if METRICS[metric].is_share else f"{value:+.4f}"


def _interval(low: float, high: float, metric: str) -> str:
    return _ABSENT if np.isnan(low) else f"{format_gap(low, metric)} to {format_gap(high, metric)}"


def _p_value(p: float) -> str:
    return _ABSENT if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"

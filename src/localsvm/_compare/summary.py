"""Puts a comparison's figures into tables and sentences, for the terminal and the HTML page."""

import math
import textwrap
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len

from localsvm._compare.problems import METRICS, TIMES, problem_of
from localsvm._compare.significance import LEVEL, PairedTest, SignedRankTest
from localsvm._messages import escape_controls, format_number

_NOT_MEASURED = "-"
_LINE_WIDTH = 80

#: Mean scores, by model and then by metric.
Means = dict[str, dict[str, float]]


class Ranking(NamedTuple):
    """The models in order of `scoring`. The fields are those of the result."""

    scoring: str
    #: The best model comes first.
    means: Means
    best: str | None
    baseline: str | None
    #: The p-value of each other model against the baseline, adjusted over all pairs of models.
    p_adjusted: dict[str, float]


class TextTable(NamedTuple):
    """A table whose cells are already formatted."""

    caption: str
    header: list[str]
    rows: list[list[str]]


class TextSummary(NamedTuple):
    """All that is shown of a comparison: tables, a conclusion, and remarks such as failures."""

    tables: list[TextTable]
    verdict: str
    notes: list[str]


def summarize_folds(
    ranking: Ranking, tests: Mapping[str, PairedTest], folds: str, notes: list[str]
) -> TextSummary:
    """Summarize one data set.

    `tests` has each model's test against the baseline, and `folds` describes the folds in words.
    """
    metrics = problem_of(ranking.scoring).metrics
    header = ["Model", *(METRICS[metric].heading for metric in metrics), "Fit s", "Pred s"]
    mean_rows = [
        [name, *(_format_score(means[metric], metric) for metric in (*metrics, *TIMES))]
        for name, means in ranking.means.items()
    ]
    test_rows = [
        [
            name,
            format_difference(test.difference, ranking.scoring),
            _format_interval(test.low, test.high, ranking.scoring),
            _format_p(ranking.p_adjusted[name]),
            _format_p(test.p_corrected),
            _format_p(test.p_plain),
        ]
        for name, test in tests.items()
    ]
    tables = [
        TextTable(f"Means over {folds}", header, mean_rows),
        _difference_table(
            ranking, ["95% interval", "p adjusted", "p corrected", "p plain"], test_rows
        ),
    ]
    verdict = _verdict(ranking, tests, "the corrected t-test")
    return TextSummary([table for table in tables if table.rows], verdict, notes)


def summarize_data_sets(
    ranking: Ranking,
    tests: Mapping[str, SignedRankTest],
    data_sets: Mapping[str, Means],
    notes: list[str],
) -> TextSummary:
    """Summarize several data sets.

    `tests` has each model's test against the baseline, and `data_sets` each data set's means.
    """
    scoring, models = ranking.scoring, list(ranking.means)
    mean_rows = [
        [title, *(_format_score(means[name][scoring], scoring) for name in models)]
        for title, means in [*data_sets.items(), ("Mean", ranking.means)]
    ]
    test_rows = [
        [
            name,
            format_difference(test.difference, scoring),
            *map(str, (test.n_higher, test.n_equal, test.n_lower)),
            _format_p(ranking.p_adjusted[name]),
            _format_p(test.p_wilcoxon),
        ]
        for name, test in tests.items()
    ]
    tables = [
        TextTable(f"Cross-validated {METRICS[scoring].title}", ["Data set", *models], mean_rows),
        _difference_table(
            ranking, ["Higher", "Equal", "Lower", "p adjusted", "p Wilcoxon"], test_rows
        ),
    ]
    # A model that wins on all n data sets gets p = 2 / 2^n, before the adjustment.
    n_needed = int(math.log2(2 * max(math.comb(len(models), 2), 1) / LEVEL)) + 1
    if len(data_sets) < n_needed:
        notes = [*notes, f"Wilcoxon's test needs {n_needed} data sets to show a difference."]
    verdict = _verdict(ranking, tests, "Wilcoxon's test")
    return TextSummary([table for table in tables if table.rows], verdict, notes)


def as_text(summary: TextSummary) -> str:
    """Lay the summary out for a terminal, with control characters escaped."""
    tables = [
        "\n".join([escape_controls(table.caption), *_aligned_lines(table)])
        for table in summary.tables
    ]
    wrap = textwrap.TextWrapper(_LINE_WIDTH, break_on_hyphens=False).fill
    sentences = (wrap(escape_controls(text)) for text in [summary.verdict, *summary.notes])
    return "\n\n".join([*tables, "\n".join(sentences)])


def _aligned_lines(table: TextTable) -> Iterator[str]:
    lines = [[escape_controls(cell) for cell in line] for line in [table.header, *table.rows]]
    # Not `len`: a Chinese character, for one, takes two columns of a terminal.
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for name, *cells in lines:
        padded = (
            " " * (w - cell_len(cell)) + cell for cell, w in zip(cells, widths[1:], strict=True)
        )
        yield "  ".join(["", name + " " * (widths[0] - cell_len(name)), *padded])


def _difference_table(ranking: Ranking, header: list[str], rows: list[list[str]]) -> TextTable:
    metric = METRICS[ranking.scoring]
    caption = f"Difference in {metric.title} from {ranking.baseline}"
    if metric.is_percent:
        caption += ", in points"
    elif metric.sign < 0:
        caption += " (lower is better)"
    return TextTable(caption, ["Model", "Difference", *header], rows)


def _verdict(
    ranking: Ranking, tests: Mapping[str, PairedTest | SignedRankTest], test_name: str
) -> str:
    """Say which model is best, from each model's test against the baseline."""
    metric = METRICS[ranking.scoring]
    if ranking.best is None:
        return f"No model has a mean {metric.title}, so none is ranked."
    by_verb: dict[str, list[str]] = {"beats": [], "loses to": [], "cannot be told from": []}
    for name, test in tests.items():
        if not np.isnan(p := ranking.p_adjusted[name]):
            verb = "beats" if metric.sign * test.difference < 0 else "loses to"
            by_verb[verb if p < LEVEL else "cannot be told from"].append(name)
    clauses = [f"{verb} {join_names(names)}" for verb, names in by_verb.items() if names]
    verdict = f"{ranking.best} has the best {metric.title}."
    if np.isnan(ranking.means[str(ranking.baseline)][ranking.scoring]):
        verdict += f" The baseline, {ranking.baseline}, has none, so nothing is tested."
    elif clauses:
        verdict += f" By {test_name} at {LEVEL:.0%}, {ranking.baseline} {'; it '.join(clauses)}."
    return verdict


def join_names(names: list[str]) -> str:
    """Join one name or more as in a sentence: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def format_difference(value: float, metric: str) -> str:
    """Format a difference of two scores with its sign; for accuracies, in percentage points."""
    if METRICS[metric].unit == "target":
        return "+" * bool(value >= 0) + format_number(value)
    return f"{100 * value:+.2f}" if METRICS[metric].is_percent else f"{value:+.4f}"


def _format_score(value: float, metric: str) -> str:
    if np.isnan(value):
        return _NOT_MEASURED
    if metric in TIMES:
        return f"{value:.2f}"
    if METRICS[metric].unit == "target":
        return format_number(value)
    return f"{value:.2%}" if METRICS[metric].is_percent else f"{value:.4f}"


def _format_interval(low: float, high: float, metric: str) -> str:
    if np.isnan(low):
        return _NOT_MEASURED
    return f"{format_difference(low, metric)} to {format_difference(high, metric)}"


def _format_p(p: float) -> str:
    if np.isnan(p):
        return _NOT_MEASURED
    return "<0.001" if p < 0.001 else f"{p:.3f}"

"""The HTML page of a comparison."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from localsvm._compare import (
    METRICS,
    Comparison,
    Survey,
    baseline_tests,
    format_difference,
    problem_of,
    summarize,
)
from localsvm._io import check_output, open_output
from localsvm._report.page import render
from localsvm.errors import InputError

#: The chart's margin on either side, in percent of its width.
_MARGIN = 3


def write_comparison(result: Comparison | Survey, path: str | PathLike[str]) -> None:
    """Write a comparison of models as one HTML page, which needs no other file.

    Parameters
    ----------
    result : Comparison or Survey
        What `compare` returned.
    path : str or path-like
        The file to write. An existing one is replaced only when the page is complete.
    """
    if not isinstance(result, Comparison | Survey):
        raise InputError(f"Expected the result of compare, not a {type(result).__name__}.")
    check_output(Path(path))
    page = render(
        "comparison.html",
        summary=summarize(result),
        chart=_difference_chart(result),
        baseline=result.baseline,
        metric=METRICS[result.scoring],
        is_regression=problem_of(result.scoring).is_regression,
        is_survey=isinstance(result, Survey),
    )
    with open_output(Path(path)) as file:
        file.write(page.encode(errors="backslashreplace"))


def _difference_chart(result: Comparison | Survey) -> dict[str, Any] | None:
    """Lay out the chart of each model's differences from the baseline, or None if there are none.

    Positions are in percent of the chart's width. `rows` has, for each model, those of its
    `differences` by fold or data set, their `mean`, and the two ends of any `interval`.
    """
    scores = {name: each[result.scoring] for name, each in result.scores.items()}
    rows = {}
    for name, test in baseline_tests(result).items():
        marks = {
            "differences": scores[name] - scores[str(result.baseline)],
            "mean": np.array([test.difference]),
            "interval": np.array([] if isinstance(result, Survey) else [test.low, test.high]),
        }
        rows[name] = {kind: values[~np.isnan(values)] for kind, values in marks.items()}
    if not rows:
        return None
    shown = np.concatenate([[0], *(values for marks in rows.values() for values in marks.values())])
    low, high = (shown.min(), shown.max()) if shown.any() else (-0.01, 0.01)

    def position(values: Any) -> Any:
        return np.interp(values, [low, high], [_MARGIN, 100 - _MARGIN]).round(2).tolist()

    return {
        "rows": {
            name: {kind: position(values) for kind, values in marks.items()}
            for name, marks in rows.items()
        },
        "zero": position(0),
        "axis_labels": [format_difference(end, result.scoring) for end in (low, high)],
    }

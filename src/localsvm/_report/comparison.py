"""The HTML page of a comparison."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from localsvm._compare import METRICS, Comparison, Survey, format_gap, pairs_with_baseline
from localsvm._io import check_output, open_output
from localsvm._report.page import render
from localsvm.errors import InputError

#: The chart's margin on either side, in percent of its width.
_MARGIN = 3


def write_comparison(result: Comparison | Survey, path: str | PathLike[str]) -> None:
    """Write what `compare` returned as one HTML page, which needs no other file."""
    if not isinstance(result, Comparison | Survey):
        raise InputError(f"Expected the result of compare, not a {type(result).__name__}.")
    check_output(Path(path))
    page = render(
        "comparison.html",
        sheet=result._sheet(),
        chart=_chart(result),
        baseline=result.baseline,
        metric=METRICS[result.scoring],
        is_survey=isinstance(result, Survey),
    )
    with open_output(Path(path)) as file:
        file.write(page.encode(errors="backslashreplace"))


def _chart(result: Comparison | Survey) -> dict[str, Any] | None:
    """Each model's differences from the baseline, as places across the page."""
    marks = {}
    for name, baseline in pairs_with_baseline(result):
        test = result.test(name, baseline)
        gaps = result.scores[name][result.scoring] - result.scores[baseline][result.scoring]
        ends = [getattr(test, end, np.nan) for end in ("low", "high")]
        parts = {"dots": gaps, "mean": np.array([test.difference]), "span": np.array(ends)}
        marks[name] = {part: values[~np.isnan(values)] for part, values in parts.items()}
    if not marks:
        return None
    shown = np.concatenate(
        [[0], *(values for parts in marks.values() for values in parts.values())]
    )
    low, high = (shown.min(), shown.max()) if shown.any() else (-0.01, 0.01)

    def place(values: Any) -> Any:
        return np.interp(values, [low, high], [_MARGIN, 100 - _MARGIN]).round(2).tolist()

    return {
        "rows": {
            name: {part: place(v) for part, v in parts.items()} for name, parts in marks.items()
        },
        "zero": place(0),
        "ends": [format_gap(end, result.scoring) for end in (low, high)],
    }

"""The output of `clean`: the review table, the dict for `--json`, and the lines of text."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from localsvm._cli.console import Facts, Summary
from localsvm._cli.summaries import format_settings, left_out_facts
from localsvm._io import TrainingData
from localsvm._messages import list_some, plural
from localsvm._noise import MIN_BENEFIT_ROWS, NO_ROW, BaseFilter

_NEIGHBOR_COLUMNS = [f"disagreeing_line_{rank}" for rank in (1, 2, 3)]
_OWN_COLUMNS = ["line", "label", "suggestion", "score", *_NEIGHBOR_COLUMNS]
_CLASSIFIERS = {"local_svm": "Local SVM", "nearest_neighbor": "1-NN"}
_MAX_CLASSES_SHOWN = 30


def read_kept_columns(table: TrainingData, keep: Sequence[str]) -> list[pl.Series]:
    """Return the raw cells of the `--keep` columns, with one for each row of `table.X`."""
    names = list(dict.fromkeys(map(table.file.find, keep)))
    kept, taken = [], {*_OWN_COLUMNS, *names}
    for column in table.cells(names) if names else []:
        name = column.name
        # The review table has columns such as "label" and "score", so a kept one may need a suffix.
        while column.name in _OWN_COLUMNS and name in taken:
            name += "_kept"
        kept.append(column.alias(name))
    return kept


def review_table(
    table: TrainingData, noise_filter: BaseFilter, kept_columns: list[pl.Series]
) -> pl.DataFrame:
    """Return the flagged rows, most suspect first, each with its nearest disagreeing rows."""
    rows, classes = noise_filter.flagged_indices_, pl.Series(noise_filter.classes_.tolist())
    unlike = noise_filter.nearest_unlike_neighbors(table.X, table.y, rows, len(_NEIGHBOR_COLUMNS))
    labels = {"label": table.y[rows], "suggestion": noise_filter.suggested_labels_[rows]}
    lines = pl.Series("line", table.lines)
    return pl.DataFrame(
        [
            lines[rows],
            *(column[rows] for column in kept_columns),
            *(
                classes[noise_filter.classes_.searchsorted(y)].alias(name)
                for name, y in labels.items()
            ),
            pl.Series("score", noise_filter.noise_score_[rows].round(6)),
            *(
                lines.gather(pl.Series(found).replace(NO_ROW, None)).alias(name)
                for name, found in zip(_NEIGHBOR_COLUMNS, unlike.T, strict=True)
            ),
        ]
    )


def summarize_flags(table: TrainingData, noise_filter: BaseFilter) -> Summary:
    """Return the fitted filter's settings, and how many rows it flagged in each class."""
    classes, labels = noise_filter.classes_, noise_filter.classes_.searchsorted(table.y)
    flags = np.bincount(labels[noise_filter.flagged_indices_], minlength=len(classes))
    names = [str(label) for label in classes]
    return {
        "model": type(noise_filter).__name__,
        "threshold": noise_filter.threshold,
        "cautious": noise_filter.cautious,
        "chosen": noise_filter.best_params_,
        "left_out": table.left_out | noise_filter.left_out_,
        "n_rows": len(labels),
        "n_flagged": int(flags.sum()),
        "class_counts": dict(zip(names, np.bincount(labels).tolist(), strict=True)),
        "class_flags": dict(zip(names, flags.tolist(), strict=True)),
        "highest_score": float(noise_filter.noise_score_.max()),
    }


def flag_facts(summary: Summary) -> Facts:
    """Describe a `summarize_flags` result that also has `output` and `review`."""
    yield from left_out_facts(summary["left_out"])
    yield "Filter", f"{summary['model']}: {format_settings(summary['chosen'])}"
    n_flagged, sizes = summary["n_flagged"], summary["class_counts"]
    if n_flagged:
        share = f"{plural(n_flagged, 'row')} ({n_flagged / summary['n_rows']:.1%})"
        yield "Flagged", f"{share} with a score above {summary['threshold']:g}"
        flags = sorted(summary["class_flags"].items(), key=lambda item: -item[1] / sizes[item[0]])
        each = (f"{name}: {n:,} of {sizes[name]:,} ({n / sizes[name]:.1%})" for name, n in flags)
        yield "By class", list_some(each, _MAX_CLASSES_SHOWN)
    else:
        highest = f"the highest score is {summary['highest_score']:.2f}"
        yield "Flagged", f"no rows; {highest}, and a lower --threshold flags the most doubtful"
    for heading, path in (("Kept rows", summary["output"]), ("Review", summary["review"])):
        if path and str(path) != "-":
            yield heading, str(path)


def summarize_benefit(table: TrainingData, noise_filter: BaseFilter) -> Summary:
    """Return `cleaning_benefit` as dicts; empty if nothing is flagged or the rows are too few."""
    if not len(noise_filter.flagged_indices_) or len(table.y) < MIN_BENEFIT_ROWS:
        return {}
    return {
        name: each._asdict()
        for name, each in noise_filter.cleaning_benefit(table.X, table.y).items()
    }


def benefit_facts(summary: Summary) -> Facts:
    """Describe the `summarize_benefit` result in `summary["held_out"]`."""
    if not (changes := summary["held_out"]):
        if summary["n_flagged"]:
            yield "Held out", "too few rows to tell whether cleaning helps"
        return
    rows = plural(changes["local_svm"]["n_rows"], "uncleaned row")
    yield "Held out", f"accuracy on {rows}, without and with cleaning (95% margin of error)"
    for name, change in changes.items():
        before, after, margin = (100 * change[key] for key in ("before", "after", "margin"))
        gain = f"{after - before:+.2f} ± {margin:.2f} points"
        yield _CLASSIFIERS[name], f"{change['verdict']}: {before:.2f}% to {after:.2f}%, {gain}"

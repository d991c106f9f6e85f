"""The output of `clean`: the review table, the dict for `--json`, and the lines of text."""

from collections.abc import Iterator, Sequence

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
_MAX_CLASSES_SHOWN, _MAX_CLASS_LINES = 30, 10
_CAUTIOUS_SCORE = "how suspect a label is, from 0 to 1; it ranks the rows, and is not a probability"
_PUBLISHED_SCORE = "one minus the probability that the SVM gives the label"
_TERMS = (
    "recall is the share of a class's rows that a classifier finds; "
    "precision is the share of its predictions of the class that are right"
)


def read_kept_columns(table: TrainingData, keep: Sequence[str]) -> list[pl.Series]:
    """Return the raw cells of the `--keep` columns, with one for each row of `table.X`."""
    names = list(dict.fromkeys(map(table.file.find, keep)))
    if not names:
        return []
    kept, taken = [], {*_OWN_COLUMNS, *names}
    for column in table.cells(names):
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
    yield "Score", _CAUTIOUS_SCORE if summary["cautious"] else _PUBLISHED_SCORE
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
        name: each._asdict() | {"by_class": {str(key): v for key, v in each.by_class.items()}}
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
        yield from (("", line) for line in _class_lines(change["by_class"]))
    yield "Terms", _TERMS


def _class_lines(by_class: dict[str, dict[str, float]]) -> Iterator[str]:
    """Describe the classes that were held out, from the one whose recall fell most."""
    tested = [(name, each) for name, each in by_class.items() if each["n_rows"]]
    tested.sort(key=lambda item: item[1]["recall_after"] - item[1]["recall_before"])
    for name, each in tested[:_MAX_CLASS_LINES]:
        recall, precision = (
            f"{_percent(each[f'{measure}_before'])} to {_percent(each[f'{measure}_after'])}"
            for measure in ("recall", "precision")
        )
        rows = plural(int(each["n_rows"]), "row")
        yield f"{name} ({rows}): recall {recall}, precision {precision}"
    if len(tested) > _MAX_CLASS_LINES:
        yield f"and {len(tested) - _MAX_CLASS_LINES:,} more, which --json lists"


def _percent(share: float) -> str:
    return "undefined" if np.isnan(share) else f"{share:.1%}"

"""Training data as the engine takes it: rows, and weighted samples on them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import _check_sample_weight

from localsvm._core.layout import Layout
from localsvm._engine import Rows, Runner, SampleLists, Samples, number_distinct_rows, select_rows
from localsvm._typing import Floats, Ints, Longs
from localsvm.errors import InputError


@dataclass(frozen=True)
class Dataset:
    classes: Any
    layout: Layout
    rows: Rows
    #: Sorted by row. Their weights include the class weights; `counts` do not.
    samples: Samples
    counts: Floats
    #: The user's rows that have any weight, and the sample that stands for each.
    originals: Longs
    sample_of: Longs

    @classmethod
    def prepare(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any,
        class_weight: Any,
        runner: Runner,
        names: Any = None,
    ) -> Self:
        """One sample a row. Rows without weight are dropped, as if they had never been there."""
        classes, labels, counts, weights, kept = weigh_labels(y, sample_weight, class_weight)
        X = X if len(kept) == len(y) else X[kept]
        layout = Layout.plan(X)
        samples = Samples(np.arange(len(kept), dtype=np.int32), labels, weights)
        rows = layout.arrange(X, runner, names)
        return cls(classes, layout, rows, samples, counts, kept, np.arange(len(kept)))

    @property
    def n_rows(self) -> int:
        return len(self.rows.dense)

    def merge_duplicates(self, runner: Runner) -> Self:
        """Keep each distinct row once, with one sample for each class that it occurs with."""
        firsts, places = number_distinct_rows(self.rows, runner)
        if len(firsts) == self.n_rows:
            return self
        n_classes = len(self.classes)
        keys = places.astype(np.int64) * n_classes + self.samples.labels
        keys, sample_of = np.unique(keys, return_inverse=True)
        rows, labels = (part.astype(np.int32) for part in np.divmod(keys, n_classes))
        return replace(
            self,
            rows=select_rows(self.rows, firsts),
            samples=Samples(rows, labels, add_up(sample_of, self.samples.weights)),
            counts=add_up(sample_of, self.counts),
            sample_of=sample_of,
        )

    def groups(self, table: Ints) -> SampleLists:
        """For each line of row numbers, the samples on those rows, in that order."""
        flat = SampleLists.from_table(table)
        if len(self.samples.rows) == self.n_rows:
            return flat
        per_row = np.bincount(self.samples.rows)
        lengths = per_row[flat.members]
        ends = np.cumsum(lengths)
        members = np.repeat(np.cumsum(per_row)[flat.members] - ends, lengths) + np.arange(ends[-1])
        return SampleLists(np.append(0, ends)[flat.starts], members.astype(np.int32))

    def originals_of(self, samples: Ints) -> Longs:
        """The user's rows behind these samples, ascending."""
        is_chosen = np.zeros(len(self.samples.rows), bool)
        is_chosen[samples] = True
        return self.originals[is_chosen[self.sample_of]]


def add_up(bins: Any, weights: Floats, n_bins: int = 0) -> Floats:
    return np.asarray(np.bincount(bins, weights, n_bins), np.float64)


def weigh_labels(
    y: Any, sample_weight: Any, class_weight: Any
) -> tuple[Any, Ints, Floats, Floats, Longs]:
    """The classes; the labels, sample weights and full weights of rows with any; those rows."""
    counts = _check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
    classes, labels = np.unique(y, return_inverse=True)
    weights = counts * weigh_classes(class_weight, classes, labels, counts)[labels]
    kept = np.flatnonzero(weights)
    if len(kept) < len(y):
        present, labels = np.unique(labels[kept], return_inverse=True)
        classes = classes[present]
    if len(classes) < 2:
        found = f"only one class, {classes.tolist()[0]!r}" if len(classes) else "no class"
        among = "" if len(kept) == len(y) else " among the rows whose weight is not zero"
        raise InputError(f"Training needs at least two classes, but y has {found}{among}.")
    return classes, labels.astype(np.int32), counts[kept], weights[kept], kept


def weigh_classes(class_weight: Any, classes: Any, labels: Any, counts: Floats) -> Floats:
    if class_weight == "balanced":
        totals = add_up(labels, counts, len(classes))
        share = totals.sum() / max(1, np.count_nonzero(totals))
        return np.asarray(share / np.where(totals > 0, totals, np.inf))
    given = class_weight or {}
    # A class that is named with weight zero may already have been dropped.
    named = {label for label, weight in given.items() if weight}
    if named - set(classes) and set(classes) - set(given):
        raise InputError(
            f"class_weight names {list(given)}, but the classes are {classes.tolist()}."
        )
    return np.array([given.get(label, 1) for label in classes], np.float64)

"""What the target is: how y is encoded, split and scored, and how scores become answers."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax
from sklearn.utils.validation import _check_sample_weight

from localsvm._core.metrics import accuracy, balanced_accuracy, mean_auc
from localsvm._table import Grouping, Splitter, TrainingTable, count_rows, read_labels
from localsvm._typing import Floats, Ints, Longs
from localsvm.errors import InputError


class Task(NamedTuple):
    """A classification task. Inside the library, a label is a position in `classes`."""

    #: (n_classes,) The user's own values, sorted.
    classes: NDArray[Any]
    #: (n_classes,)
    class_weights: Floats

    @classmethod
    def unweighted(cls, classes: NDArray[Any]) -> Self:
        return cls(classes, np.ones(len(classes)))

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def decode(self, scores: Floats) -> NDArray[Any]:
        """The class of highest score, for scores of shape (n_rows, n_classes)."""
        return np.asarray(self.classes[scores.argmax(axis=1)])

    def link(self, logits: Floats) -> Floats:
        """Probabilities from logits, both of shape (n_rows, n_classes)."""
        return np.asarray(softmax(logits, axis=1))


class Targets(NamedTuple):
    """The encoded labels of some rows. A class keeps its number even if no row has it."""

    task: Task
    #: (n_rows,)
    labels: Ints
    #: (n_rows,) Positive, and without the class weights.
    sample_weight: Floats
    grouping: Grouping = Grouping()

    @classmethod
    def unweighted(cls, task: Task, labels: Ints | Longs) -> Self:
        return cls(task, labels.astype(np.int32), np.ones(len(labels)))

    def take(self, rows: Ints | Longs) -> "Targets":
        grouping = self.grouping.take(rows)
        return Targets(self.task, self.labels[rows], self.sample_weight[rows], grouping)

    def split(self, rng: np.random.RandomState) -> Splitter:
        """A splitter whose parts all have the classes in proportion."""
        return Splitter.stratified(self.labels, rng, self.grouping)

    def log_losses(self, logits: Floats) -> Floats:
        """Each row's log loss, weighted so that their mean is the weighted mean."""
        losses = -log_softmax(logits, axis=1)[np.arange(len(logits)), self.labels]
        return np.asarray(losses * self.sample_weight / self.sample_weight.mean())

    def report(self, proba: Floats) -> dict[str, Any]:
        """`validation_report_`, from held-out probabilities of shape (n_rows, n_classes)."""
        labels, weights, predicted = self.labels, self.sample_weight, proba.argmax(axis=1)
        totals = np.bincount(labels, weights)
        return {
            "n_rows": len(proba),
            "accuracy": float(accuracy(labels, predicted, weights)),
            "balanced_accuracy": float(balanced_accuracy(labels, predicted, weights)),
            "auc": float(np.nan_to_num(mean_auc(labels, proba, weights), nan=0.5)),
            "majority_accuracy": float(totals.max() / totals.sum()),
            "majority_balanced_accuracy": 1 / int(np.count_nonzero(totals)),
        }


def encode_targets(
    y: Any, sample_weight: Any = None, class_weight: Any = None
) -> tuple[Targets, Longs]:
    """The targets of the rows whose weight is not zero, and the positions of those rows in y."""
    weights = _check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
    classes, labels = np.unique(y, return_inverse=True)
    class_weights = weigh_classes(class_weight, classes, labels, weights)
    kept = np.flatnonzero(weights * class_weights[labels])
    if len(kept) < len(y):
        present, labels = np.unique(labels[kept], return_inverse=True)
        classes, class_weights = classes[present], class_weights[present]
    if len(classes) < 2:
        found = f"only one class, {classes.tolist()[0]!r}" if len(classes) else "no class"
        among = "" if len(kept) == len(y) else " among the rows whose weight is not zero"
        raise InputError(f"Training needs at least two classes, but y has {found}{among}.")
    return Targets(Task(classes, class_weights), labels.astype(np.int32), weights[kept]), kept


def read_targets(
    X: Any, y: Any, sample_weight: Any = None, class_weight: Any = None, **roles: Any
) -> tuple[TrainingTable, Targets]:
    """The rows of a raw table whose weight is not zero, and their targets.

    `roles` are the user's `groups`, `time` and `use_columns`.
    """
    y = read_labels(y, count_rows(X))
    targets, kept = encode_targets(y, sample_weight, class_weight)
    table = TrainingTable.read(X, **roles, rows=None if len(kept) == len(y) else kept)
    # Where C is tuned only relative weights matter, and a mean of 1 keeps its range sensible.
    weights = targets.sample_weight / targets.sample_weight.mean()
    return table, targets._replace(sample_weight=weights, grouping=table.grouping)


def weigh_classes(class_weight: Any, classes: Any, labels: Any, sample_weight: Floats) -> Floats:
    """The `class_weight` argument as an array of shape (n_classes,).

    scikit-learn's `compute_class_weight` cannot balance a class whose rows all have weight zero.
    """
    if class_weight == "balanced":
        totals = np.bincount(labels, sample_weight, len(classes))
        mean_total = totals.sum() / max(1, np.count_nonzero(totals))
        return np.asarray(mean_total / np.where(totals > 0, totals, np.inf))
    given = class_weight or {}
    # A class that is named with weight zero may already have been dropped.
    named = {label for label, weight in given.items() if weight}
    if named - set(classes) and set(classes) - set(given):
        raise InputError(
            f"class_weight names {list(given)}, but the classes are {classes.tolist()}."
        )
    return np.array([given.get(label, 1) for label in classes], np.float64)

"""The task of predicting a class."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, log_softmax, softmax

from localsvm._core.calibration import count_effective_rows, fit_softmax, platt_smoothing
from localsvm._core.metrics import (
    accuracy,
    average_precision,
    balanced_accuracy,
    log_losses,
    mean_auc,
)
from localsvm._core.task import Targets, Task
from localsvm._engine import Samples
from localsvm._graph import Tensor, constant
from localsvm._typing import Floats, Ints
from localsvm.errors import InputError

#: How firmly the stages' slopes lean towards their prior. On 22 small tables, this lowered the log
#: loss most, by 1.6%.
_PRIOR_PRECISION = 3.0


@dataclass(frozen=True, eq=False)
class Classification(Task):
    """A label is a position in `classes`, and calibrated scores are logits."""

    classes: NDArray[Any]
    class_weights: Floats

    is_regression = False
    scale = 1.0

    @classmethod
    def unweighted(cls, classes: NDArray[Any]) -> Self:
        return cls(classes, np.ones(len(classes)))

    def make_samples(self, labels: Ints, weights: Floats) -> Samples:
        return Samples(np.arange(len(labels), dtype=np.int32), labels, weights)

    def read_samples(self, samples: Samples) -> Ints:
        return samples.labels

    def stratify(self, labels: Ints) -> Ints:
        return labels

    def decode(self, scores: Floats) -> NDArray[Any]:
        return np.asarray(self.classes[scores.argmax(axis=-1)])

    def losses(self, labels: Ints, scores: Floats) -> Floats:
        return np.asarray(-log_softmax(scores, axis=1)[np.arange(len(scores)), labels])

    def errors(self, labels: Ints, scores: Floats) -> Floats:
        return np.asarray(scores.argmax(axis=1) != labels, np.float64)

    def loss_of_one_row(self, mean_loss: float) -> float:
        return 1.0

    def guess(self, targets: Targets) -> Floats:
        totals = np.bincount(targets.labels, targets.sample_weight, self.n_classes)
        return np.asarray(np.log(totals + 1e-9))

    def weigh_scores(
        self, targets: Targets, scores: list[Floats], prior_slopes: list[float]
    ) -> tuple[Floats, Floats]:
        return fit_softmax(
            scores,
            targets.labels,
            targets.sample_weight,
            smoothing=platt_smoothing(count_effective_rows(targets.sample_weight)),
            prior_slopes=prior_slopes,
            prior_precision=_PRIOR_PRECISION,
        )

    def find_bias(self, targets: Targets, scores: Floats) -> Floats:
        return fit_softmax([scores], targets.labels, targets.sample_weight, slope_bounds=(1, 1))[1]

    def reported_loss(self, targets: Targets, scores: Floats) -> float:
        return float(targets.losses(scores).mean())

    def final_step(self, targets: Targets, scores: Floats) -> tuple[float, Floats]:
        """The class weights multiply the odds."""
        return 1.0, np.log(self.class_weights)

    def report(self, targets: Targets, scores: Floats) -> dict[str, Any]:
        labels, weights, proba = targets.labels, targets.sample_weight, softmax(scores, axis=1)
        totals, predicted = np.bincount(labels, weights), proba.argmax(axis=1)
        shares = totals[totals > 0] / totals.sum()
        guessed_precision = shares.min() if self.n_classes == 2 else shares.mean()
        precision = average_precision(labels, proba, weights)
        return {
            "n_rows": len(proba),
            "accuracy": float(accuracy(labels, predicted, weights)),
            "balanced_accuracy": float(balanced_accuracy(labels, predicted, weights)),
            "auc": float(np.nan_to_num(mean_auc(labels, proba, weights), nan=0.5)),
            "average_precision": float(np.nan_to_num(precision, nan=guessed_precision)),
            "log_loss": float(np.average(log_losses(labels, proba), weights=weights)),
            "majority_accuracy": float(shares.max()),
            "majority_balanced_accuracy": 1 / len(shares),
            "majority_average_precision": float(guessed_precision),
            "majority_log_loss": float(entr(shares).sum()),
        }


def sampling_rates(labels: Ints, n_rows: int, min_class_rows: int) -> Floats:
    """Each row's chance to be in a sample of about `n_rows`, with more for the small classes."""
    counts = np.bincount(labels)[labels]
    return np.asarray(np.maximum(n_rows / len(labels), min_class_rows / counts).clip(max=1))


def export_labels(classes: NDArray[Any], positions: Tensor) -> Tensor:
    """The classes at these positions."""
    return constant(plain_classes(classes))[positions]


def plain_classes(classes: NDArray[Any]) -> NDArray[Any]:
    """As a graph gives them: 64-bit numbers or booleans where those are exact, or else strings."""
    values = np.array(classes.tolist())
    is_number = values.dtype.kind in "ifb" and classes.dtype.kind not in "mM"
    if is_number and values.tolist() == classes.tolist():
        return values
    return np.array([str(each) for each in classes], object)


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

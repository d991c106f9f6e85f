"""How well a model does on a file, added up batch by batch."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_regressor

from localsvm._core import Threshold, split_threshold
from localsvm._io.numeric_target import TargetSummary
from localsvm._io.scoring import UNKNOWN_CLASS, UNLABELLED
from localsvm._typing import Floats


@dataclass
class PredictionCounts:
    """Running counts of rows: all, labelled, correct, and with a label unseen in training."""

    n_rows: int = 0
    n_labelled: int = 0
    n_correct: int = 0
    n_unknown_class: int = 0

    def add(self, predicted: NDArray[Any], truth: NDArray[Any]) -> None:
        """Count one batch.

        Both arrays have shape (n_rows,) and hold indices into `classes_`; `truth` is a
        `ScoringBatch.truth`.
        """
        self.n_rows += len(truth)
        self.n_labelled += int(np.sum(truth != UNLABELLED))
        self.n_correct += int(np.sum(truth == predicted))
        self.n_unknown_class += int(np.sum(truth == UNKNOWN_CLASS))

    def join(self, other: Any) -> Self:
        return replace(self, **{k: v + vars(other)[k] for k, v in self._counts().items()})

    def summarize(self) -> dict[str, Any]:
        """The counts, and the accuracy, which is None if no row has a label."""
        return self._counts() | {"accuracy": _share(self.n_correct, self.n_labelled)}

    def _counts(self) -> dict[str, Any]:
        return {name: count for name, count in vars(self).items() if name.startswith("n_")}


@dataclass(kw_only=True)
class ThresholdCounts(PredictionCounts):
    """Also counts labelled rows that are positive, that are predicted so, and that are both."""

    threshold: Threshold
    classes: NDArray[Any]
    n_positive: int = 0
    n_predicted_positive: int = 0
    n_true_positive: int = 0

    def add(self, predicted: NDArray[Any], truth: NDArray[Any]) -> None:
        super().add(predicted, truth)
        is_positive = truth == self.threshold.positive
        is_predicted = (predicted == self.threshold.positive) & (truth != UNLABELLED)
        self.n_positive += int(is_positive.sum())
        self.n_predicted_positive += int(is_predicted.sum())
        self.n_true_positive += int((is_positive & is_predicted).sum())

    def summarize(self) -> dict[str, Any]:
        """With the threshold, and the recall and the precision at it."""
        found = {
            "recall": _share(self.n_true_positive, self.n_positive),
            "precision": _share(self.n_true_positive, self.n_predicted_positive),
        }
        return super().summarize() | self.threshold.describe(self.classes) | found


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


@dataclass
class PredictionErrors:
    """Running sums over the rows that have a target."""

    n_rows: int = 0
    squared_error: float = 0.0
    absolute_error: float = 0.0
    #: Of the rows that got an interval: all, and those whose target it holds.
    n_intervals: int = 0
    n_covered: int = 0
    targets: TargetSummary = TargetSummary()  # noqa: RUF009

    def add(self, predicted: Floats, truth: Floats) -> None:
        """Count one batch. `predicted` is (n_rows, 1), or with the bounds (n_rows, 3)."""
        self.n_rows += len(truth)
        (values, *bounds), truth = predicted[~np.isnan(truth)].T, truth[~np.isnan(truth)]
        self.squared_error += float(np.sum((values - truth) ** 2))
        self.absolute_error += float(np.sum(abs(values - truth)))
        self.targets = self.targets.join(TargetSummary.of(truth))
        if bounds:
            self.n_intervals += len(truth)
            self.n_covered += int(np.sum((bounds[0] <= truth) & (truth <= bounds[1])))

    def join(self, other: Any) -> "PredictionErrors":
        sums = {k: v + vars(other)[k] for k, v in vars(self).items() if k != "targets"}
        return PredictionErrors(**sums, targets=self.targets.join(other.targets))

    def summarize(self) -> dict[str, Any]:
        """The counts of rows, and the scores; each is None if these rows cannot tell it."""
        n, variance = self.targets.n_rows, self.targets.deviation**2
        return {
            "n_rows": self.n_rows,
            "n_labelled": n,
            "rmse": (self.squared_error / n) ** 0.5 if n else None,
            "mae": self.absolute_error / n if n else None,
            "r2": 1 - self.squared_error / n / variance if variance else None,
            "coverage": self.n_covered / self.n_intervals if self.n_intervals else None,
        }


RunningScores = PredictionCounts | PredictionErrors


def start_scores(model: Any) -> RunningScores:
    if threshold := split_threshold(model)[1]:
        return ThresholdCounts(threshold=threshold, classes=model.classes_)
    return PredictionErrors() if is_regressor(model) else PredictionCounts()

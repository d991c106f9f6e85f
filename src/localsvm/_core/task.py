"""What the target is: how y is encoded, split and scored, and how scores become answers."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from localsvm._engine import Samples
from localsvm._table import Grouping, Splitter
from localsvm._typing import Floats, Ints, Longs


class Task(ABC):
    """`Classification` or `Regression`. A model gives each row one score for each class.

    To the engine, a regression has a single class, whose score is the scaled target.
    """

    is_regression: ClassVar[bool]
    #: (n_classes,) each: the user's own values, sorted, and the factors on their rows' weights.
    classes: NDArray[Any]
    class_weights: Floats
    #: A score of 1, in the units in which the user gives C, `epsilon` and `tol`.
    scale: float

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @abstractmethod
    def make_samples(self, labels: Any, weights: Floats) -> Samples:
        """One sample on each row."""

    @abstractmethod
    def read_samples(self, samples: Samples) -> Any:
        """The labels behind these samples."""

    @abstractmethod
    def stratify(self, labels: Any) -> Ints | Longs:
        """Numbers for kinds of row that every part of a split should have in proportion."""

    @abstractmethod
    def decode(self, scores: Floats) -> NDArray[Any]:
        """The predictions, (n_rows,), for scores of shape (n_rows, n_classes)."""

    @abstractmethod
    def losses(self, labels: Any, scores: Floats) -> Floats:
        """Each row's loss under calibrated scores."""

    @abstractmethod
    def errors(self, labels: Any, scores: Floats) -> Floats:
        """Each row's error under an SVM's raw scores."""

    @abstractmethod
    def loss_of_one_row(self, mean_loss: float) -> float:
        """The loss that one lucky row saves: a unit of log-likelihood."""

    @abstractmethod
    def guess(self, targets: "Targets") -> Floats:
        """(n_classes,) The best calibrated scores for a model that sees no columns."""

    @abstractmethod
    def weigh_scores(
        self, targets: "Targets", scores: list[Floats], prior_slopes: list[float]
    ) -> tuple[Floats, Floats]:
        """A slope for each of these scores, and offsets, under which their sum fits best."""

    @abstractmethod
    def find_bias(self, targets: "Targets", scores: Floats) -> Floats:
        """(n_classes,) What calibrated scores lack, to be right on average."""

    @abstractmethod
    def reported_loss(self, targets: "Targets", scores: Floats) -> float:
        """The loss of calibrated scores as users know it: the log loss, or the RMSE."""

    @abstractmethod
    def final_step(self, targets: "Targets", scores: Floats) -> tuple[float, Floats]:
        """A factor on the calibrated scores and then offsets, (n_classes,), given some rows'."""

    @abstractmethod
    def report(self, targets: "Targets", scores: Floats) -> dict[str, Any]:
        """`validation_report_`, from the final scores of held-out rows."""


class Targets(NamedTuple):
    """The labels of some rows. A class keeps its number even if no row has it."""

    task: Task
    #: (n_rows,) Positions in `task.classes`, as int32; or a regression's y, in its own units.
    labels: NDArray[Any]
    #: (n_rows,) Positive, and without the class weights.
    sample_weight: Floats
    grouping: Grouping = Grouping()

    @classmethod
    def unweighted(cls, task: Task, labels: NDArray[Any]) -> Self:
        dtype = np.float64 if task.is_regression else np.int32
        return cls(task, labels.astype(dtype), np.ones(len(labels)))

    @property
    def strata(self) -> Ints | Longs:
        return self.task.stratify(self.labels)

    def take(self, rows: Ints | Longs | slice) -> "Targets":
        grouping = self.grouping.take(rows)
        return Targets(self.task, self.labels[rows], self.sample_weight[rows], grouping)

    def split(self, rng: np.random.RandomState) -> Splitter:
        """A splitter whose parts all have the strata in proportion."""
        return Splitter.stratified(self.strata, rng, self.grouping)

    def losses(self, scores: Floats) -> Floats:
        """Each row's loss, weighted so that their mean is the weighted mean."""
        losses = self.task.losses(self.labels, scores)
        return np.asarray(losses * self.sample_weight / self.sample_weight.mean())


def count_outputs(n_classes: int) -> int:
    """The scores that a model must learn, such as the trees of a round. Two classes share one."""
    return 1 if n_classes == 2 else n_classes

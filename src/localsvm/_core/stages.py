"""A model in stages, f = global + local, and the calibration that combines their scores.

The global stages are a linear model, a kernel model and boosted trees. Each scores the classes
or, in a regression, gives the scaled target. The local models learn either the labels or, as
corrections, what the global kernel model leaves of them.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np

from localsvm._core.layout import Layout
from localsvm._core.predictor import LocalPredictor
from localsvm._core.task import Targets
from localsvm._engine import Rows, Runner
from localsvm._graph import Tensor, log_softmax, softmax
from localsvm._table import Splitter
from localsvm._typing import Floats

StageKind = str
#: The kinds in the order in which they are fitted, and what a summary calls each.
STAGE_KINDS = {
    "linear": "linear model",
    "kernel": "global kernel model",
    "trees": "boosted trees",
    "local": "local models",
}
#: Each stage's scores, of shape (n_rows, n_classes).
StageScores = Mapping[StageKind, Floats]
#: What the local models minimised. "residual" is least squares on what the kernel stage leaves.
LocalLoss = Literal["hinge", "squared", "residual"]

# A calibration has few parameters, so more scores than this only cost time.
_MAX_CALIBRATION_SCORES, _MIN_CALIBRATION_ROWS = 60_000, 2000
_REPORT_FOLDS = 5
#: Where held-out rows or their errors are few, the slopes lean towards an average of the stages,
#: each with these.
_PRIOR_SLOPES: dict[str, list[float]] = {
    "global": [1, 0],
    "hinge": [2, 0.5],
    "squared": [1.5, 0.5],
    "residual": [1, 0.5],
}
#: The logarithm of a probability below which a class is hardly a candidate.
_UNLIKELY = -2.5


class StageModel(Protocol):
    """A fitted stage."""

    @property
    def n_classes(self) -> int: ...

    @property
    def cells_per_row(self) -> int:
        """About how many numbers it holds at once for each row that it scores."""

    def score(self, queries: Rows, runner: Runner) -> Floats:
        """(n_queries, n_classes)"""

    def export(self, queries: Tensor) -> Any:
        """As `score`, for rows from `Layout.export`."""


class KernelModels(NamedTuple):
    """A stage of local models, or of a single one."""

    predictor: LocalPredictor
    n_blend: int = 1

    @property
    def n_classes(self) -> int:
        return self.predictor.scheme.n_classes

    @property
    def cells_per_row(self) -> int:
        # Each of a row's models needs its scores, its number and a distance.
        return self.predictor.count_blended(self.n_blend) * (self.n_classes + 2)

    def score(self, queries: Rows, runner: Runner) -> Floats:
        return self.predictor.score(queries, self.n_blend, runner)

    def export(self, queries: Tensor) -> Any:
        return self.predictor.export(queries, self.n_blend)


@dataclass(frozen=True)
class Stages:
    """The fitted stages, in the order of `STAGE_KINDS`."""

    layout: Layout
    models: Mapping[StageKind, StageModel]
    #: (2, n_dense) The range of the training rows. Beyond it a kernel model would sink back to the
    #: mean, so a value there is scored as the nearest within it.
    bounds: Floats | None = None

    @property
    def kinds(self) -> list[StageKind]:
        return list(self.models)

    @property
    def predictors(self) -> dict[StageKind, LocalPredictor]:
        """Those of the stages that are `KernelModels`."""
        models = self.models.items()
        return {kind: each.predictor for kind, each in models if isinstance(each, KernelModels)}

    @property
    def holds_rows(self) -> bool:
        """Whether any stage keeps training rows."""
        return "kernel" in self.models or "local" in self.models

    def without(self, dropped: StageKind) -> Self:
        return replace(self, models={k: each for k, each in self.models.items() if k != dropped})

    def score(self, queries: Rows, runner: Runner) -> dict[StageKind, Floats]:
        runner = runner.for_rows(len(queries.dense))
        return {
            kind: model.score(self._hold(queries, kind), runner)
            for kind, model in self.models.items()
        }

    def export(self, X: Tensor) -> dict[StageKind, Tensor]:
        """As `score_matrix`."""
        queries, scores = self.layout.export(X), {}
        for kind, model in self.models.items():
            held = queries
            if self.bounds is not None:
                free = np.full(self.layout.n_sparse, np.inf)
                low, high = self._range_of(kind)
                held = queries.clip(np.append(low, -free), np.append(high, free))
            scores[kind] = model.export(held).of_width(model.n_classes)
        return scores

    def _hold(self, queries: Rows, kind: StageKind) -> Rows:
        if self.bounds is None:
            return queries
        return queries._replace(dense=queries.dense.clip(*self._range_of(kind)))

    def _range_of(self, kind: StageKind) -> tuple[Floats, Floats]:
        assert self.bounds is not None
        low, high = self.bounds
        # A linear model does not sink back, and may rest on small differences between columns. So
        # it goes on for one more range, but no further: a single wild cell would decide the answer.
        margin = high - low if kind == "linear" else 0
        return low - margin, high + margin

    def score_matrix(self, X: Any, runner: Runner) -> StageScores:
        """As `score`, for a short array or CSR matrix."""
        return self.score(self.layout.arrange(X, runner), runner.silent())

    def score_in_batches(self, X: Any, runner: Runner) -> Iterator[StageScores]:
        """As `score`, for an array or a CSR matrix of any length."""
        n_cells = sum(model.cells_per_row for model in self.models.values())
        return (self.score(queries, runner) for queries in self.layout.batches(X, n_cells, runner))


def by_stage(kinds: Iterable[StageKind], stacked: Floats) -> StageScores:
    """From scores of shape (n_rows, n_stages, n_classes)."""
    return dict(zip(kinds, stacked.swapaxes(0, 1), strict=True))


def expected_labels(scores: Floats) -> Any:
    """The kernel stage's estimate of labels of ±1, or of values. Corrections learn the rest."""
    return scores if scores.shape[1] == 1 else 2 * softmax(scores) - 1


class Calibration(NamedTuple):
    """A weighted sum of the stages' scores, and of transforms of them."""

    loss: LocalLoss
    #: For each stage, that of its scores, and that of their transform if it has one.
    slopes: dict[StageKind, Floats]
    #: (n_classes,)
    offsets: Floats

    @classmethod
    def fit(cls, loss: LocalLoss, scores: StageScores, targets: Targets) -> Self:
        """Fit to held-out rows, which are in random order. The class weights play no part."""
        some = slice(max(_MIN_CALIBRATION_ROWS, _MAX_CALIBRATION_SCORES // targets.task.n_classes))
        terms = _terms(loss, {kind: each[some] for kind, each in scores.items()})
        flat = [term for of_stage in terms.values() for term in of_stage]
        priors = []
        for kind, of_stage in terms.items():
            priors += _PRIOR_SLOPES[loss if kind == "local" else "global"][: len(of_stage)]
        averaging = [slope / len(terms) for slope in priors]
        slopes, offsets = targets.task.weigh_scores(targets.take(some), flat, averaging)
        parts = np.split(slopes, np.cumsum([len(each) for each in terms.values()]))
        return cls(loss, dict(zip(terms, parts, strict=False)), offsets)

    def finish(self, scores: StageScores, targets: Targets) -> Self:
        """With the task's final step, given some rows. It is then fit to predict."""
        factor, offsets = targets.task.final_step(targets, self.combine(scores))
        return self.scale(factor).shift(offsets)

    def scale(self, factor: float) -> Self:
        slopes = {kind: factor * each for kind, each in self.slopes.items()}
        return self._replace(slopes=slopes, offsets=factor * self.offsets)

    def shift(self, offsets: Floats) -> Self:
        return self._replace(offsets=self.offsets + offsets)

    def find_bias(self, scores: StageScores, targets: Targets) -> Floats:
        """(n_classes,) What the offsets lack, to be right on average for these rows."""
        return targets.task.find_bias(targets, self.combine(scores))

    def combine(self, scores: StageScores) -> Floats:
        """(n_rows, n_classes)"""
        combined: Floats = sum(self._parts(scores).values()) + self.offsets
        return combined

    def shares(self, scores: StageScores) -> dict[StageKind, float]:
        """Each stage's share in how far the combined scores vary between these rows."""
        parts = self._parts(scores)
        if self.loss == "residual" and "local" in parts:
            # The transform is of the corrected scores, most of which the kernel stage gave.
            given = self._parts({**scores, "local": 0 * scores["local"]})["local"]
            parts["kernel"], parts["local"] = parts["kernel"] + given, parts["local"] - given
        if len(self.offsets) > 1:  # Only the differences between logits matter.
            parts = {kind: part - part.mean(axis=1, keepdims=True) for kind, part in parts.items()}
        spreads = np.array([np.sqrt(part.var(axis=0).sum()) for part in parts.values()]) + 1e-12
        return dict(zip(parts, (spreads / spreads.sum()).tolist(), strict=True))

    def _parts(self, scores: StageScores) -> dict[StageKind, Any]:
        terms = _terms(self.loss, scores)
        return {
            kind: sum(map(np.multiply, slopes, terms[kind])) for kind, slopes in self.slopes.items()
        }


def count_slopes(kind: StageKind, n_classes: int) -> int:
    """How many slopes a calibration has for this stage."""
    return len(_terms("squared", {kind: np.zeros((1, n_classes))})[kind])


def _terms(loss: LocalLoss, scores: StageScores) -> dict[StageKind, list[Floats]]:
    """What each stage gives to the weighted sum."""
    terms = {kind: [each] for kind, each in scores.items()}
    if "kernel" in scores and scores["kernel"].shape[1] > 2:
        # This lets a coarse model rule classes out, and leave the choice among the rest to others.
        terms["kernel"].append(np.minimum(log_softmax(scores["kernel"]), _UNLIKELY))
    if (local := scores.get("local")) is None:
        return terms
    if loss == "residual":
        local = local + expected_labels(scores["kernel"])
    if scores["local"].shape[1] == 1:
        return terms | {"local": [local]}
    if loss == "hinge":  # An SVM's score says little beyond the margin.
        terms["local"].append(np.tanh(local))
        return terms
    # A least-squares score estimates 2p - 1. This is log p, with p kept above zero by a softplus.
    terms["local"].append(np.log(np.logaddexp(0, 10 * np.maximum(local + 1, -10))))
    return terms


def describe_stages(
    calibration: Calibration, scores: StageScores, targets: Targets
) -> list[dict[str, Any]]:
    """`stages_`, from held-out rows. A correction's loss includes the model it corrects."""

    def own_loss(kind: StageKind) -> float:
        is_correction = kind == "local" and calibration.loss == "residual"
        own = {k: v for k, v in scores.items() if k == kind or (is_correction and k == "kernel")}
        alone = Calibration.fit(calibration.loss, own, targets)
        return targets.task.reported_loss(targets, alone.combine(own))

    shares = calibration.shares(scores)
    return [{"kind": kind, "weight": shares[kind], "loss": own_loss(kind)} for kind in shares]


class UnseenScores(NamedTuple):
    """The final scores, (n_rows, n_classes), of rows that neither trained nor calibrated them."""

    targets: Targets
    scores: Floats

    def report(self) -> dict[str, Any]:
        """As `validation_report_`."""
        targets = self.targets
        return targets.task.report(targets, self.scores) | {"split": targets.grouping.describe()}


def score_unseen(loss: LocalLoss, scores: StageScores, targets: Targets) -> UnseenScores:
    """Each of these held-out rows is calibrated on others of them."""
    folds, combined = Splitter.in_order(targets.strata, targets.grouping).folds(_REPORT_FOLDS), []
    for train, test in folds:
        train = train if len(train) else test  # A single row was held out.
        fitted, tested = ({k: v[rows] for k, v in scores.items()} for rows in (train, test))
        known = targets.take(train)
        combined.append(Calibration.fit(loss, fitted, known).finish(fitted, known).combine(tested))
    reported = targets.take(np.concatenate([fold.test for fold in folds]))
    return UnseenScores(reported, np.concatenate(combined))

"""Judges recipes and metrics on held-out rows."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from localsvm._core import Calibration, Dataset, Layout, LocalPredictor, Recipe, Trainer
from localsvm._engine import Rows, Runner, Samples
from localsvm._table import TableEncoder
from localsvm._tuning.column_weights import reweigh, stretch, weights_from_trees
from localsvm._typing import Floats, Ints, Longs

_Result = TypeVar("_Result")

N_FOLDS = 5
# Further folds are run until about this many rows have been held out.
_ENOUGH_ROWS = 3000
_LEAST_LEAD = 0.0005
_MOST_CALIBRATION_CELLS = 60_000


class Targets(NamedTuple):
    labels: Ints
    #: Sample weights, by row, and class weights, by class.
    counts: Floats
    class_weights: Floats

    def take(self, rows: Longs) -> "Targets":
        return Targets(self.labels[rows], self.counts[rows], self.class_weights)

    def training_set(self, matrix: Any, runner: Runner) -> Dataset:
        """Every class keeps its number, though it may have no row here."""
        layout, rows = Layout.plan(matrix), np.arange(len(self.labels))
        samples = Samples(rows.astype(np.int32), self.labels, self.counts)
        classes = np.arange(len(self.class_weights))
        arranged = layout.arrange(matrix, runner)
        return Dataset(classes, layout, arranged, samples, self.counts, rows, rows)

    def calibrate(self, loss: str, scores: Floats) -> Calibration:
        """Class weights act here, as a shift, and not in training."""
        some = slice(max(2000, _MOST_CALIBRATION_CELLS // scores.shape[1]))
        plain = Calibration.fit(loss, scores[some], self.labels[some], self.counts[some])
        return plain._replace(offsets=plain.offsets + np.log(self.class_weights))

    def losses(self, chances: Floats) -> Floats:
        """Each row's Brier score: it follows accuracy, but tells close rivals apart sooner."""
        weights = self.counts * self.class_weights[self.labels]
        right = chances[np.arange(len(chances)), self.labels]
        return np.asarray(((chances**2).sum(axis=1) - 2 * right + 1) * weights / weights.mean())

    def report(self, chances: Floats) -> dict[str, Any]:
        totals = np.bincount(self.labels, self.counts)
        seen = np.flatnonzero(totals)
        hits = np.bincount(self.labels, self.counts * (chances.argmax(axis=1) == self.labels))
        areas = [
            roc_auc_score(self.labels == label, chances[:, label], sample_weight=self.counts)
            for label in (seen if len(seen) > 1 else [])
        ]
        return {
            "n_rows": len(chances),
            "accuracy": float(hits.sum() / totals.sum()),
            "balanced_accuracy": float(np.mean(hits[seen] / totals[seen])),
            "auc": float(np.mean(areas)) if areas else 0.5,
            "majority_accuracy": float(totals.max() / totals.sum()),
            "majority_balanced_accuracy": 1 / len(seen),
        }


def deal_rows(labels: Ints, rng: np.random.RandomState) -> Longs:
    """A random order of the rows in which every stretch has the classes in proportion."""
    shuffled = rng.permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    sizes = np.bincount(labels)
    ranks = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    phases = np.repeat(rng.random_sample(len(sizes)), sizes)
    return by_class[np.argsort((ranks + phases) / np.repeat(sizes, sizes), kind="stable")]


@dataclass(frozen=True, eq=False)
class FoldFeatures:
    """An encoding of the rows, under a metric that each fold learns from its own training rows."""

    encoder: TableEncoder
    #: By fold: all rows, encoded without the labels of the fold's held-out rows.
    matrices: list[Any]
    sources: Longs
    #: By fold and source column.
    weights: Floats

    @property
    def scaling(self) -> str:
        return self.encoder.scaling

    def with_weights(self, weights: Any) -> "FoldFeatures":
        return replace(self, weights=np.asarray(weights))


class Outcome(NamedTuple):
    space: FoldFeatures
    recipe: Recipe
    calibration: Calibration
    chances: Floats
    losses: Floats
    #: By fold: the models, and the rows that they scored.
    evidence: list[tuple[LocalPredictor, Rows]]
    #: What judging it added to `Holdout.work`, and so about what a similar one will.
    work: float = 0.0

    @property
    def loss(self) -> float:
        return float(self.losses.mean())

    def beats(self, other: "Outcome") -> bool:
        """By half a standard error: on a small table, most smaller leads are luck."""
        lead = other.losses - self.losses
        return bool(lead.mean() > 0.5 * lead.std() / len(lead) ** 0.5 + _LEAST_LEAD * other.loss)


class _Fold(NamedTuple):
    trainer: Trainer
    queries: Rows


class Holdout:
    """Folds of rows that are in `deal_rows` order, and every outcome seen on them."""

    def __init__(self, targets: Targets, runner: Runner) -> None:
        n = len(targets.labels)
        self.targets, self._runner = targets, runner
        parts = np.array_split(np.arange(n), min(N_FOLDS, n))
        self._tests = parts[: -(-_ENOUGH_ROWS // len(parts[0]))]
        self._trains = [np.delete(np.arange(n), test) for test in self._tests]
        self.held = targets.take(np.concatenate(self._tests))
        self.n_folds, self.n_training = len(self._tests), len(self._trains[0])
        self.work = 0.0
        self._history: list[tuple[Floats, Floats]] = []
        self._space: FoldFeatures | None = None
        self._folds: list[_Fold] = []

    def encode(self, encoder: TableEncoder, table: Any) -> FoldFeatures:
        """The space without a metric, from the table of these rows."""
        labels, sources = self.targets.labels, encoder.sources_.astype(np.int64)
        masks = [np.isin(np.arange(len(labels)), train) for train in self._trains]
        matrices = encoder._transform_folds(table, labels, masks)
        return FoldFeatures(encoder, matrices, sources, np.ones((self.n_folds, sources.max() + 1)))

    def judge(self, space: FoldFeatures, recipe: Recipe, costs: Sequence[float]) -> Outcome:
        """The recipe's outcome, with the best of `costs` as its C."""
        self._enter(space)
        before = self.work
        by_fold = self._each_fold(lambda fold, _: self._folds[fold].trainer.train(recipe, costs))
        for fold, atlases in zip(self._folds, by_fold, strict=True):
            # For least squares, further values of C come almost free.
            for atlas in atlases[: 1 if recipe.loss == "squared" else None]:
                self.work += fold.trainer.estimate_work(recipe, atlas, len(fold.queries.dense))
        rivals = (
            self._score(space, recipe._replace(C=cost), atlases)
            for cost, *atlases in zip(costs, *by_fold, strict=True)
        )
        return min(rivals, key=lambda outcome: outcome.loss)._replace(work=self.work - before)

    def reweigh(self, outcome: Outcome) -> FoldFeatures:
        """The next round's space."""
        space, ends = outcome.space, np.cumsum([len(test) for test in self._tests])
        winners = np.split(outcome.chances.argmax(axis=1), ends[:-1])

        def step(fold: int, runner: Runner) -> Floats:
            evidence = (*outcome.evidence[fold], winners[fold])
            return reweigh(space.weights[fold], space.sources, *evidence, runner)

        return space.with_weights(self._each_fold(step))

    def weigh_by_trees(self, space: FoldFeatures, seed: int) -> FoldFeatures:
        def grow(fold: int, runner: Runner) -> Floats:
            rows = self._trains[fold]
            labels = self.targets.labels[rows]
            return weights_from_trees(
                space.matrices[fold][rows], labels, space.sources, seed, runner
            )

        self.work += self.n_folds * (0.05 + 5e-5 * min(self.n_training, 10_000))
        # scikit-learn's checks edit the warning filters, which threads would leave in disorder.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")
            return space.with_weights(self._each_fold(grow))

    def honest_chances(self) -> Floats:
        """Held-out probabilities without the winner's luck.

        Each fifth of the rows is scored by the candidate that did best on the other four.
        """
        chances, losses = zip(*self._history, strict=True)
        fifths = np.arange(len(losses[0])) * N_FOLDS // len(losses[0])
        stitched = np.empty_like(chances[0])
        for fifth in range(N_FOLDS):
            best = np.argmin([each[fifths != fifth].sum() for each in losses])
            stitched[fifths == fifth] = chances[best][fifths == fifth]
        return np.asarray(stitched)

    def _each_fold(self, work: Callable[[int, Runner], _Result]) -> list[_Result]:
        return self._runner.map(lambda at: work(at.start, self._inside()), self.n_folds, 1)

    def _inside(self) -> Runner:
        return self._runner.nested(-(-self._runner.n_threads // min(self.n_folds, 2)))

    def _enter(self, space: FoldFeatures) -> None:
        def prepare(fold: int, runner: Runner) -> _Fold:
            factors = space.weights[fold][space.sources]
            train, test = (stretch(space.matrices[fold][rows[fold]], factors) for rows in parts)
            data = self.targets.take(self._trains[fold]).training_set(train, runner)
            return _Fold(Trainer(data, runner), data.layout.arrange(test, runner))

        parts = (self._trains, self._tests)
        if space is not self._space:
            self._space, self._folds = space, self._each_fold(prepare)

    def _score(self, space: FoldFeatures, recipe: Recipe, atlases: list[LocalPredictor]) -> Outcome:
        def score(fold: int, runner: Runner) -> Floats:
            return atlases[fold].score(self._folds[fold].queries, recipe.n_blend, runner)

        scores = np.concatenate(self._each_fold(score))
        calibration = self.held.calibrate(recipe.loss, scores)
        chances = softmax(calibration.logits(scores), axis=1)
        self._history.append((chances.astype(np.float32), self.held.losses(chances)))
        self.work += 0.005 * self.n_folds + 4e-7 * scores.size
        evidence = [(atlas, fold.queries) for atlas, fold in zip(atlases, self._folds, strict=True)]
        return Outcome(space, recipe, calibration, chances, self._history[-1][1], evidence)

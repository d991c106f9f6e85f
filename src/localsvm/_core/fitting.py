"""One way to train `LocalSVC`'s local models, and about what it costs."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from localsvm._core.dataset import Dataset
from localsvm._core.predictor import LocalPredictor
from localsvm._core.ridge import train_ridge_banks
from localsvm._engine import (
    LAPLACE,
    RBF,
    Cover,
    Index,
    Kernel,
    Runner,
    Scheme,
    Settings,
    build_index,
    cover_with_neighborhoods,
    train_svms,
)

#: As `n_neighbors`: one global model.
ALL_ROWS = 2**31 - 1
# On a large table each model answers for more of its rows: a third fewer, and blending hides it.
_COVERAGE, _LARGE_COVERAGE, _LARGE_ROWS = 0.5, 0.75, 150_000
# Calibration, not the last digit of a score, decides here.
_TOLERANCE = 0.01


class Recipe(NamedTuple):
    loss: Literal["hinge", "squared"]
    kernel: Literal["rbf", "laplace"]
    n_neighbors: int
    C: float
    #: Gamma itself or, if `is_local`, its multiple of 1 / (2 d²), d the model's median distance.
    width: float
    is_local: bool = True
    n_blend: int = 5
    n_landmarks: int = 400

    def make_kernel(self) -> Kernel:
        kind = RBF if self.kernel == "rbf" else LAPLACE
        return Kernel(kind, float(self.width), quantile=0.5 if self.is_local else 0.0)


class Trainer:
    """Trains recipes on one training set; they share its index and its covers."""

    def __init__(self, data: Dataset, runner: Runner) -> None:
        self.data, self._runner = data.merge_duplicates(runner), runner
        self._covers: dict[int, Cover] = {}

    @cached_property
    def _index(self) -> Index:
        return build_index(self.data.rows, Kernel(RBF), self._runner)

    def train(self, recipe: Recipe, costs: Sequence[float]) -> list[LocalPredictor]:
        """The recipe's models, for each of these values of C."""
        data, runner, kernel = self.data, self._runner, recipe.make_kernel()
        cover = self.cover(recipe.n_neighbors)
        scheme = Scheme(len(data.classes), one_vs_rest=False, votes=False)
        given = (data.rows, data.samples, data.groups(cover.neighborhoods))
        if recipe.loss == "squared":
            sizes = (scheme.n_classes, recipe.n_landmarks)
            banks = train_ridge_banks(*given, kernel, costs, *sizes, runner, "Training")
        else:
            each = (Settings(kernel, scheme, float(cost), _TOLERANCE) for cost in costs)
            banks = [train_svms(*given, settings, runner, "Training")[0] for settings in each]
        parts = (data.layout, data.rows, kernel, scheme)
        if len(cover.neighborhoods) == 1:
            return [LocalPredictor.by_centers(*parts, bank, cover, runner) for bank in banks]
        return [LocalPredictor(*parts, bank, cover.owners, self._index) for bank in banks]

    def cover(self, k: int) -> Cover:
        if k >= self.data.n_rows:
            return Cover.of_everything(self.data.n_rows)
        if k not in self._covers:
            coverage = _LARGE_COVERAGE if self.data.n_rows > _LARGE_ROWS else _COVERAGE
            self._covers[k] = cover_with_neighborhoods(self._index, k, coverage, self._runner)
        return self._covers[k]

    def estimate_work(self, recipe: Recipe, atlas: LocalPredictor, n_queries: int) -> float:
        """Roughly the CPU seconds that training and scoring took.

        Counted and not timed, so that a fit's result does not depend on the machine's speed.
        """
        rows, bank = self.data.rows, atlas.bank
        width = rows.dense.shape[1] + 8 * len(rows.values) / self.data.n_rows
        k, n_models = min(recipe.n_neighbors, self.data.n_rows), len(bank.gammas)
        per_model = len(bank.support) / n_models
        per_value = 3 + 0.12 * width
        if recipe.loss == "squared":
            per_value = 12 + 0.05 * width + 0.02 * per_model * (1 + 4 * per_model / k)
        n_scored = n_queries * min(recipe.n_blend, n_models)
        nanoseconds = (
            len(bank.support) * k * per_value
            + (len(bank.places) * (1500 + k / 2) if recipe.loss == "hinge" else n_models * 1e6)
            + n_models * k * (300 + 4 * width)
            + n_scored * (per_model * (1 + 0.12 * width) + len(bank.places) / n_models + 3000)
        )
        return float(nanoseconds / 1e9)

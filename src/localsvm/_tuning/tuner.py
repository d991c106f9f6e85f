"""`LocalSVC`'s search: a start, then rounds of the metric, then one setting at a time."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from localsvm._core import ALL_ROWS, LocalModelParams, climb
from localsvm._tuning.evaluator import CVResult, Evaluator, FoldFeatures

#: Where every search on a raw table starts. The tolerance is loose because the scores are
#: calibrated afterwards, so that their last digits decide nothing.
BASE_PARAMS = LocalModelParams(
    kernel="laplace",
    gamma_quantile=0.5,
    tol=0.01,
    multi_class="ovo_margin",
    coverage=None,
    n_blend=5,
)

_MAX_ROUNDS = 14
_MIN_METRIC_ROWS = 48
_MAX_TREE_COLUMNS = 2000
#: The shares of the budget by which the start, and then the metric, must be settled.
_START_SHARE, _METRIC_SHARE = 0.3, 0.65
#: The other loss is tuned too if it starts within this factor of the better one.
_CLOSE_SECOND = 1.06
_FEW_CLASSES = 10
_MIN_GAIN_OF_SIZE = 0.01
_CLEARLY_WORSE = 1.05
# Beyond these sizes, a slightly better hinge-loss model is much slower to fit and to use.
_MAX_NEIGHBORS, _MAX_GLOBAL_ROWS = 5000, 20_000
_MAX_LANDMARKS = 1500
_C_RANGE = (0.01, 10_000.0)


class Tuner:
    """`fixed` holds the settings that the user gave, and `budget` is in `Evaluator.work`."""

    def __init__(
        self, evaluator: Evaluator, n_rows: int, fixed: dict[str, Any], budget: float, seed: int
    ) -> None:
        self._evaluator, self._fixed, self._budget, self._seed = evaluator, fixed, budget, seed
        self._n_rows = n_rows
        self.on_progress: Callable[[float], None] = lambda _: None
        self._is_cheap = evaluator.n_training <= 1000
        # Neighbourhoods overlap about tenfold, so on a small table one model is the cheaper start.
        k = ALL_ROWS if n_rows <= 12_000 else 500
        self._starts = [
            BASE_PARAMS._replace(loss="squared", C=3.0)._replace(**fixed),
            BASE_PARAMS._replace(n_neighbors=k, C=10.0)._replace(**fixed),
        ]
        # One against one trains each row once for every other class, which is too slow for many.
        rivals = min(evaluator.targets.task.n_classes, self._starts[1].n_neighbors) - 1
        if (
            rivals > _FEW_CLASSES
            and 5e-6 * rivals * evaluator.n_training * evaluator.n_folds > budget / 2
        ):
            self._starts.pop()

    def choose_start(self, encodings: list[FoldFeatures]) -> CVResult:
        """The better loss on the first encoding, then the best encoding for that loss."""
        best = self._best_of(self._evaluate(encodings[0], params) for params in self._starts)
        for place, features in enumerate(encodings[1:]):
            # The likeliest other encoding is tried even where each trial is costly.
            if self._affords(best, _START_SHARE if place else _METRIC_SHARE):
                best = self._best_of([best, self._evaluate(features, best.params)])
        return best

    def learn_metric(self, plain: CVResult) -> CVResult:
        """Rounds of column weights, from the result with equal weights, while they help."""
        evaluator, rivals = self._evaluator, [plain]
        if evaluator.n_training < _MIN_METRIC_ROWS:
            return plain
        current = plain
        if len(plain.features.sources) <= _MAX_TREE_COLUMNS:
            features = evaluator.weigh_by_trees(plain.features, self._seed)
            starts = self._starts if self._is_near_chance(plain) else [plain.params]
            rivals.append(self._best_of(self._evaluate(features, params) for params in starts))
            if rivals[-1].beats(plain) or self._is_near_chance(plain):
                current = rivals[-1]

        best, overshoot, n_flat = self._best_of(rivals), None, 0
        for _ in range(_MAX_ROUNDS):
            if not self._affords(current, _METRIC_SHARE):
                break
            previous, current = current, self._evaluate(evaluator.reweigh(current), current.params)
            if current.beats(best):
                best, overshoot, n_flat = current, None, 0
            else:
                overshoot = current if previous is best else overshoot
                n_flat += 2 if current.loss > _CLEARLY_WORSE * best.loss else 1
            # With many irrelevant columns, the loss may start to fall only after several rounds.
            if n_flat >= (8 if self._is_near_chance(best) else 2):
                break
        # The round after the best may have gone too far: try half of its step.
        if overshoot and self._affords(best, _METRIC_SHARE):
            halfway = best.features.with_weights(
                np.sqrt(best.features.weights * overshoot.features.weights)
            )
            best = self._best_of([best, self._evaluate(halfway, best.params)])
        return best

    def tune_settings(self, start: CVResult) -> CVResult:
        """Refine each loss that starts near the best, and take the better."""
        others = (params for params in self._starts if params.loss != start.params.loss)
        rivals = [start, *(self._evaluate(start.features, params) for params in others)]
        rivals.sort(key=lambda result: result.loss)
        tuned = [
            self._refine(each) for each in rivals if each.loss <= _CLOSE_SECOND * rivals[0].loss
        ]
        return min(tuned, key=lambda result: result.loss)

    def revisit_encodings(self, best: CVResult, plain: list[FoldFeatures]) -> CVResult:
        """Encoding and metric were chosen before the settings, which may suit others better."""
        rivals = [features for features in plain if features is not best.features]
        if best.features not in plain:
            others = (features for features in plain if features.scaling != best.features.scaling)
            rivals += [features.with_weights(best.features.weights) for features in others]
        if self._evaluator.n_training >= _MIN_METRIC_ROWS:
            rivals.insert(0, self._evaluator.reweigh(best))
        start = best
        for features in rivals:
            if self._affords(best):
                best = self._best_of([best, self._evaluate(features, best.params)])
        return best if best is start else self._climb(best, "C", 3.0)

    def _refine(self, laplace: CVResult) -> CVResult:
        # RBF is far more sensitive to gamma than Laplace, so its gamma is tuned before the choice.
        rbf = self._vary(laplace, kernel="rbf", gamma=3.0)
        if rbf.loss < 1.5 * laplace.loss:
            rbf = self._climb(rbf, "gamma", 2.85 if rbf.params.loss == "hinge" else 0.35)
        best = self._best_of([laplace, rbf])
        n = self._evaluator.n_training
        if best.params.loss == "squared":
            best = self._try(best, n_landmarks=max(min(n, _MAX_LANDMARKS), best.params.n_landmarks))
            best = self._climb(best, "C", 3.0)
            best = self._try(best, n_neighbors=1000, n_landmarks=200) if n > 4000 else best
        elif best.params.n_neighbors == ALL_ROWS:
            best = self._climb(best, "C", 0.25)
            best = self._try(best, n_neighbors=min(n // 8, 500)) if n >= 200 else best
        else:
            best = self._climb(self._climb(best, "C", 0.25), "n_neighbors", 3.0)
            best = (
                self._try(best, n_neighbors=ALL_ROWS) if self._n_rows <= _MAX_GLOBAL_ROWS else best
            )
        if best.params.n_neighbors < n:
            best = self._try(best, n_blend=15)
        return self._climb(best, "gamma", 1.7 if best.params.kernel == "rbf" else 8.0)

    def _climb(self, start: CVResult, name: str, factor: float) -> CVResult:
        """Multiply a setting by `factor` while that helps; if it never does, divide."""

        def along(step: float) -> CVResult:
            def next_value(result: CVResult) -> list[CVResult]:
                value = getattr(result.params, name)
                return [self._vary(result, **{name: type(value)(value * step)})]

            return climb(start, next_value, self._is_worth_it, max_steps=4)

        best = along(factor)
        return along(1 / factor) if best is start else best

    def _try(self, best: CVResult, **changes: Any) -> CVResult:
        rival = self._vary(best, **changes)
        return rival if self._is_worth_it(rival, best) else best

    def _is_worth_it(self, rival: CVResult, best: CVResult) -> bool:
        old, new = best.params, rival.params
        is_slower = new.n_neighbors > old.n_neighbors or new.n_blend > old.n_blend
        # The final fit pays for larger models on every row, so on more rows they must gain more.
        min_gain = min(_MIN_GAIN_OF_SIZE * self._n_rows / len(self._evaluator.targets.labels), 0.1)
        return rival.beats(best) and not (is_slower and rival.loss > (1 - min_gain) * best.loss)

    def _vary(self, start: CVResult, **changes: Any) -> CVResult:
        """The result with these changes, as far as the user and the budget allow them."""
        params = start.params._replace(**changes | self._fixed)
        k, max_k = params.n_neighbors, min(self._evaluator.n_training, _MAX_NEIGHBORS)
        is_out_of_range = k != start.params.n_neighbors and not (2 <= k < max_k or k == ALL_ROWS)
        if params == start.params or is_out_of_range or not self._affords(start):
            return start
        if "C" in changes:
            return self._evaluate(start.features, params, [1])
        if params.loss == "hinge" and params.kernel == start.params.kernel and "gamma" in changes:
            # A wider kernel needs a higher C: good settings lie along a diagonal.
            C_factor = (start.params.gamma / params.gamma) ** 1.5
            return self._evaluate(
                start.features, params, [1, C_factor] if self._is_cheap else [C_factor**0.5]
            )
        return self._evaluate(start.features, params)

    def _evaluate(
        self, features: FoldFeatures, params: LocalModelParams, factors: Sequence[float] = ()
    ) -> CVResult:
        """Tries these multiples of `params.C`; by default, as many as are cheap."""
        if not factors:
            factors = (0.1, 1, 10) if params.loss == "squared" or self._is_cheap else (1,)
        Cs = sorted({float(np.clip(params.C * factor, *_C_RANGE)) for factor in factors})
        result = self._evaluator.evaluate(
            features, params, [params.C] if "C" in self._fixed else Cs
        )
        self.on_progress(min(self._evaluator.work / self._budget, 1))
        return result

    def _affords(self, like: CVResult, share: float = 1.0) -> bool:
        return self._evaluator.work + like.work <= share * self._budget

    def _is_near_chance(self, result: CVResult) -> bool:
        """Whether it does hardly better than the classes' shares alone."""
        held = self._evaluator.test_targets
        totals = np.bincount(held.labels, held.sample_weight, held.task.n_classes)
        shares = totals * held.task.class_weights
        by_shares = held.losses(np.broadcast_to(shares / shares.sum(), result.proba.shape))
        return bool(result.loss > 0.9 * by_shares.mean())

    @staticmethod
    def _best_of(results: Iterable[CVResult]) -> CVResult:
        """Earlier ones are simpler, and keep the lead until one clearly beats them."""
        best, *others = results
        for result in others:
            best = result if result.beats(best) else best
        return best

"""`LocalSVC`'s search: a start, then rounds of the metric, then one setting at a time."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from localsvm._core import ALL_ROWS, Recipe
from localsvm._tuning.evaluator import FoldFeatures, Holdout, Outcome

_MOST_ROUNDS = 14
_FEWEST_METRIC_ROWS = 48
_MOST_TREE_COLUMNS = 2000
#: The shares of the budget by which the start, and then the metric, must be settled.
_START_SHARE, _METRIC_SHARE = 0.3, 0.65
#: The other loss is tuned too if it starts within this factor of the better one.
_WITHIN_REACH = 1.06
_FEW_CLASSES = 10
_PRICE_OF_SIZE = 0.01
_CLEARLY_WORSE = 1.05
# Beyond these sizes, a slightly better hinge-loss model is much slower to fit and to use.
_MOST_NEIGHBORS, _MOST_GLOBAL_ROWS = 5000, 20_000
_MOST_LANDMARKS = 1500
_COST_RANGE = (0.01, 10_000.0)


class Tuner:
    """`fixed` holds the fields of `Recipe` that the user set; `budget` is in `Holdout.work`."""

    def __init__(
        self, holdout: Holdout, n_rows: int, fixed: dict[str, Any], budget: float, seed: int
    ) -> None:
        self._holdout, self._fixed, self._budget, self._seed = holdout, fixed, budget, seed
        self._n_rows = n_rows
        self.on_progress: Callable[[float], None] = lambda _: None
        self._is_cheap = holdout.n_training <= 1000
        # Neighbourhoods overlap about tenfold, so on a small table one model is the cheaper start.
        k = ALL_ROWS if n_rows <= 12_000 else 500
        self._starts = [
            Recipe("squared", "laplace", ALL_ROWS, 3.0, 1.0)._replace(**fixed),
            Recipe("hinge", "laplace", k, 10.0, 1.0)._replace(**fixed),
        ]
        # One against one, each row trains with every other class: hundreds are too many.
        rivals = min(len(holdout.targets.class_weights), self._starts[1].n_neighbors) - 1
        if (
            rivals > _FEW_CLASSES
            and 5e-6 * rivals * holdout.n_training * holdout.n_folds > budget / 2
        ):
            self._starts.pop()

    def choose_start(self, spaces: list[FoldFeatures]) -> Outcome:
        """The better loss on the first encoding, then the best encoding for that loss."""
        best = self._best_of(self._judge(spaces[0], recipe) for recipe in self._starts)
        for place, space in enumerate(spaces[1:]):
            # The likeliest rival gets its chance even where trials are costly.
            if self._affords(best, _START_SHARE if place else _METRIC_SHARE):
                best = self._best_of([best, self._judge(space, best.recipe)])
        return best

    def learn_metric(self, plain: Outcome) -> Outcome:
        holdout, rivals = self._holdout, [plain]
        if holdout.n_training < _FEWEST_METRIC_ROWS:
            return plain
        current = plain
        if len(plain.space.sources) <= _MOST_TREE_COLUMNS:
            space = holdout.weigh_by_trees(plain.space, self._seed)
            recipes = self._starts if self._is_lost(plain) else [plain.recipe]
            rivals.append(self._best_of(self._judge(space, recipe) for recipe in recipes))
            if rivals[-1].beats(plain) or self._is_lost(plain):
                current = rivals[-1]

        best, overshoot, n_flat = self._best_of(rivals), None, 0
        for _ in range(_MOST_ROUNDS):
            if not self._affords(current, _METRIC_SHARE):
                break
            previous, current = current, self._judge(holdout.reweigh(current), current.recipe)
            if current.beats(best):
                best, overshoot, n_flat = current, None, 0
            else:
                overshoot = current if previous is best else overshoot
                n_flat += 2 if current.loss > _CLEARLY_WORSE * best.loss else 1
            # Among many idle columns the first rounds are flat, and only then does it take off.
            if n_flat >= (8 if self._is_lost(best) else 2):
                break
        if overshoot and self._affords(best, _METRIC_SHARE):
            halfway = best.space.with_weights(np.sqrt(best.space.weights * overshoot.space.weights))
            best = self._best_of([best, self._judge(halfway, best.recipe)])
        return best

    def tune_settings(self, start: Outcome) -> Outcome:
        others = (recipe for recipe in self._starts if recipe.loss != start.recipe.loss)
        rivals = [start, *(self._judge(start.space, recipe) for recipe in others)]
        rivals.sort(key=lambda outcome: outcome.loss)
        tuned = [
            self._refine(each) for each in rivals if each.loss <= _WITHIN_REACH * rivals[0].loss
        ]
        return min(tuned, key=lambda outcome: outcome.loss)

    def revisit_spaces(self, best: Outcome, plain: list[FoldFeatures]) -> Outcome:
        """Encoding and metric were chosen before the settings, which may suit others better."""
        rivals = [space for space in plain if space is not best.space]
        if best.space not in plain:
            others = (space for space in plain if space.scaling != best.space.scaling)
            rivals += [space.with_weights(best.space.weights) for space in others]
        if self._holdout.n_training >= _FEWEST_METRIC_ROWS:
            rivals.insert(0, self._holdout.reweigh(best))
        start = best
        for space in rivals:
            if self._affords(best):
                best = self._best_of([best, self._judge(space, best.recipe)])
        return best if best is start else self._climb(best, "C", 3.0)

    def _refine(self, laplace: Outcome) -> Outcome:
        # The RBF kernel is the fussy one: give it its best width before it is judged.
        rbf = self._vary(laplace, kernel="rbf", width=3.0)
        if rbf.loss < 1.5 * laplace.loss:
            rbf = self._climb(rbf, "width", 2.85 if rbf.recipe.loss == "hinge" else 0.35)
        best = self._best_of([laplace, rbf])
        n = self._holdout.n_training
        if best.recipe.loss == "squared":
            best = self._try(
                best, n_landmarks=max(min(n, _MOST_LANDMARKS), best.recipe.n_landmarks)
            )
            best = self._climb(best, "C", 3.0)
            best = self._try(best, n_neighbors=1000, n_landmarks=200) if n > 4000 else best
        elif best.recipe.n_neighbors == ALL_ROWS:
            best = self._climb(best, "C", 0.25)
            best = self._try(best, n_neighbors=min(n // 8, 500)) if n >= 200 else best
        else:
            best = self._climb(self._climb(best, "C", 0.25), "n_neighbors", 3.0)
            best = (
                self._try(best, n_neighbors=ALL_ROWS) if self._n_rows <= _MOST_GLOBAL_ROWS else best
            )
        if best.recipe.n_neighbors < n:
            best = self._try(best, n_blend=15)
        return self._climb(best, "width", 1.7 if best.recipe.kernel == "rbf" else 8.0)

    def _climb(self, start: Outcome, name: str, factor: float) -> Outcome:
        """Multiply a setting by `factor` while that helps; if it never does, divide."""
        best = start
        for step in (factor, 1 / factor):
            for _ in range(4):
                value = getattr(best.recipe, name)
                rival = self._try(best, **{name: type(value)(value * step)})
                if rival is best:
                    break
                best = rival
            if best is not start:
                break
        return best

    def _try(self, best: Outcome, **changes: Any) -> Outcome:
        rival = self._best_of([best, self._vary(best, **changes)])
        old, new = best.recipe, rival.recipe
        is_slower = new.n_neighbors > old.n_neighbors or new.n_blend > old.n_blend
        # The final fit pays for larger models on every row, so they must earn more on more rows.
        price = _PRICE_OF_SIZE * self._n_rows / len(self._holdout.targets.labels)
        return best if is_slower and rival.loss > (1 - min(price, 0.1)) * best.loss else rival

    def _vary(self, start: Outcome, **changes: Any) -> Outcome:
        """The outcome with these changes, as far as the user and the budget allow them."""
        recipe = start.recipe._replace(**changes | self._fixed)
        k, most = recipe.n_neighbors, min(self._holdout.n_training, _MOST_NEIGHBORS)
        is_unfit = k != start.recipe.n_neighbors and not (2 <= k < most or k == ALL_ROWS)
        if recipe == start.recipe or is_unfit or not self._affords(start):
            return start
        if "C" in changes:
            return self._judge(start.space, recipe, [1])
        if recipe.loss == "hinge" and recipe.kernel == start.recipe.kernel and "width" in changes:
            # A wider kernel needs a higher C: good settings lie along a slanting ridge.
            slant = (start.recipe.width / recipe.width) ** 1.5
            return self._judge(start.space, recipe, [1, slant] if self._is_cheap else [slant**0.5])
        return self._judge(start.space, recipe)

    def _judge(self, space: FoldFeatures, recipe: Recipe, factors: Sequence[float] = ()) -> Outcome:
        """Tries these multiples of the recipe's C; by default, as many as are cheap."""
        if not factors:
            factors = (0.1, 1, 10) if recipe.loss == "squared" or self._is_cheap else (1,)
        costs = sorted({float(np.clip(recipe.C * factor, *_COST_RANGE)) for factor in factors})
        outcome = self._holdout.judge(space, recipe, [recipe.C] if "C" in self._fixed else costs)
        self.on_progress(min(self._holdout.work / self._budget, 1))
        return outcome

    def _affords(self, like: Outcome, share: float = 1.0) -> bool:
        return self._holdout.work + like.work <= share * self._budget

    def _is_lost(self, outcome: Outcome) -> bool:
        """Whether it does hardly better than the classes' shares alone."""
        held = self._holdout.held
        shares = np.bincount(held.labels, held.counts, len(held.class_weights)) * held.class_weights
        blind = held.losses(np.broadcast_to(shares / shares.sum(), outcome.chances.shape))
        return bool(outcome.loss > 0.9 * blind.mean())

    @staticmethod
    def _best_of(outcomes: Iterable[Outcome]) -> Outcome:
        """Earlier ones are simpler, and keep the lead until one clearly beats them."""
        best, *others = outcomes
        for outcome in others:
            best = outcome if outcome.beats(best) else best
        return best

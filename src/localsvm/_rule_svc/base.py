"""What `RuleSVC` and `StackedRuleSVC` share, which is all but the way that the SVM is trained."""

import copy
import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from localsvm._core import check_arguments, read_floats, require
from localsvm._engine import Runner, one_blas_thread
from localsvm._messages import quote_some
from localsvm._rule_svc.adapter import check_rules, needs_learning
from localsvm._rule_svc.budget import Budget, count_allowed
from localsvm._rule_svc.correction_cv import Method
from localsvm._rule_svc.fitted import Fit
from localsvm._rule_svc.fitting import fit_all
from localsvm._rule_svc.results import Explanation, RuleOverrides, TauPoint
from localsvm._rule_svc.scores import CorrectedScores, fit_slope
from localsvm._rule_svc.weak_spots import Cases, WeakSpot, measure_spot
from localsvm._table import count_rows, read_labels
from localsvm._typing import Floats, Longs
from localsvm.errors import InputError

_TAUS = (0, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.75, 1)
_N_INFLUENTIAL = 3


class BaseRuleSVC(ClassifierMixin, BaseEstimator):
    """Rules decide, unless an SVM's objection is among the strongest τ of all."""

    tau: float

    def fit(self, X: Any, y: Any) -> Self:
        """Hold rows out, fit rules and correction on the others, and set λ on the held-out ones."""
        runner = self._runner()
        check_rules(self.rules)
        with one_blas_thread():
            fit, budget = fit_all(X, y, self.get_params(deep=False), self._method(), runner)
        is_spoiled = not needs_learning(self.rules) and fit.guide.was_learned_from(X)
        if is_spoiled and budget.confidence is not None:
            warnings.warn(
                "These rules were learned from this very table, held-out rows included, so tau is "
                "not guaranteed on new data. Let the model learn its own rules, fit it on other "
                "rows, or set the limit on fresh rows (with_tau, or --tau-data).",
                stacklevel=2,
            )
        fit.schema.describe(self)
        self.classes_ = fit.guide.classes
        self._settle(fit, budget, self.tau, is_fresh=not is_spoiled)
        self._warn_of_few_rows("held-out rows", "Add rows, or raise validation_fraction or tau")
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The rules' class, unless the correction overrules it. Each row is decided alone."""
        winners = self._contest(X).winners(self._threshold)
        return np.asarray(self.classes_[winners])

    def decision_function(self, X: Any) -> Floats:
        """p + λ·g. With more than two classes, each one's score less that of the rules' class."""
        margins = self._contest(X).margins(self._threshold)
        return (margins[:, 1] - margins[:, 0]) / 2 if len(self.classes_) == 2 else margins

    def predict_proba(self, X: Any) -> Floats:
        """Probabilities that follow the τ-limited decision; `error_probability` is calibrated."""
        margins = self._contest(X).margins(self._threshold)
        return np.asarray(softmax(self._slope * margins, axis=1))

    def predict_capped(self, X: Any) -> NDArray[Any]:
        """Overrule at most a share τ of exactly these rows: those with the strongest objections."""
        contest = self._contest(X)
        order = np.argsort(-contest.error_scores(), kind="stable")
        allowed = order[: count_allowed(len(order), self._tau)]
        winners = contest.claims.copy()
        winners[allowed] = contest.winners(1.0)[allowed]
        return np.asarray(self.classes_[winners])

    def correction(self, X: Any) -> Floats:
        """g, without λ: one column a class, or for two classes one value for `classes_[1]`."""
        contest = self._contest(X)
        if len(self.classes_) > 2:
            return contest.corrections
        return np.asarray(np.diff(contest.corrections)[:, 0] / contest.authority.sum())

    def error_probability(self, X: Any) -> Floats:
        """The calibrated chance that the rules are wrong on each row. It does not depend on τ."""
        return self._error_probability(self._contest(X))

    def with_tau(self, tau: float, X: Any = None) -> Self:
        """A model with another limit, without refitting.

        λ is set on `X`, fresh rows that need no labels, or else on the rows that set it last.
        """
        check_is_fitted(self, "classes_")
        check_arguments({"tau": tau})
        budget, is_fresh = self._budget, self._is_fresh
        if X is not None:
            budget = Budget.of(self._contest(X).error_scores(), float(self.confidence))
            is_fresh = not self._fit.has_seen(X)
            if not is_fresh:
                warnings.warn(
                    "The model or its rules learned from rows of this table, so tau is not "
                    "guaranteed on new data. Set the limit on rows that neither has seen.",
                    stacklevel=2,
                )
        model = copy.copy(self)
        model.tau = tau
        model._settle(self._fit, budget, tau, is_fresh=is_fresh)
        model._warn_of_few_rows("rows", "Set the limit on more rows, or raise tau")
        return model

    def tau_curve(self, X: Any, y: Any, taus: Iterable[float] = _TAUS) -> list[TauPoint]:
        """The overruled share and the accuracy on a labelled table, for each of several τ."""
        return self._tau_curve(self._contest(X), self._read_labels(X, y), taus)

    def explain(self, X: Any) -> list[Explanation]:
        """For each row: the rule that fired, whether it stood, and the training rows behind it."""
        contest = self._contest(X)
        winners = contest.winners(self._threshold)
        is_overruled = winners != contest.claims
        rivals = np.where(is_overruled, contest.claims, contest.challenges().argmax(axis=1))
        rows = self._fit.correction.influential_rows(
            X, winners, rivals, _N_INFLUENTIAL, self._runner()
        )
        names = self._fit.guide.names
        columns = (
            self.classes_[winners].tolist(),
            [names[fired] for fired in contest.fired],
            self.classes_[contest.claims].tolist(),
            is_overruled.tolist(),
            self._error_probability(contest).tolist(),
            [[row for row in some if row >= 0] for some in rows.tolist()],
        )
        return list(map(Explanation._make, zip(*columns, strict=True)))

    def weak_spots(self, X: Any = None, y: Any = None) -> list[WeakSpot]:
        """Where the rules fail, worst first, measured on the held-out rows or on `X` and `y`."""
        check_is_fitted(self, "classes_")
        fit = self._fit
        if X is None:
            return [found for _, found in fit.spots]
        cases = Cases(X, *fit.guide.apply(X), self._read_labels(X, y))
        return [measure_spot(spot, cases, fit.guide, fit.schema) for spot, _ in fit.spots]

    def overrides(self, X: Any = None, y: Any = None) -> list[RuleOverrides]:
        """How often each rule is overruled, on the held-out rows or on `X` and `y`."""
        check_is_fitted(self, "classes_")
        if X is None:
            return self._overrides(self._fit.evidence, self._fit.labels)
        return self._overrides(self._contest(X), self._read_labels(X, y))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _method(self) -> Method:
        raise NotImplementedError

    def _runner(self) -> Runner:
        options = self.get_params(deep=False)
        check_arguments(options, tunable=("C", "gamma"))
        if options["gamma"] in ("scale", "local"):
            raise InputError(f"gamma must be a positive number or 'auto', not {self.gamma!r}.")
        return Runner(self.n_jobs, self.verbose)

    def _settle(self, fit: Fit, budget: Budget, tau: float, *, is_fresh: bool) -> None:
        self._fit, self._budget, self._tau, self._is_fresh = fit, budget, float(tau), is_fresh
        self._threshold = budget.threshold(tau)
        self._slope = fit_slope(fit.evidence.margins(self._threshold), fit.labels)
        self.lambda_ = 1 / self._threshold
        is_sampled = is_fresh and budget.confidence is not None
        self.guaranteed_ = is_sampled or self.lambda_ == 0 or tau == 1
        self.rules_, self.schema_, self.support_ = fit.guide.source, fit.schema, fit.support
        self.best_params_ = fit.chosen

    def _warn_of_few_rows(self, rows: str, advice: str) -> None:
        if needed := self._budget.shortfall(self._tau):
            warnings.warn(
                f"The rules will never be overruled: tau={self._tau:g} at confidence "
                f"{self.confidence:g} needs {needed:,} {rows}, and there are "
                f"{len(self._budget.scores):,}. {advice}.",
                stacklevel=3,
            )

    def _contest(self, X: Any) -> CorrectedScores:
        check_is_fitted(self, "classes_")
        return self._fit.contest(X, self._runner())

    def _read_labels(self, X: Any, y: Any) -> Longs:
        found, codes = np.unique(read_labels(y, count_rows(X)), return_inverse=True)
        places = {label: place for place, label in enumerate(self.classes_.tolist())}
        if not any(label in places for label in found.tolist()):
            raise InputError(
                f"y holds {quote_some([str(label) for label in found])}, but the model's classes "
                f"are {self.classes_.tolist()}."
            )
        return np.array([places.get(label, -1) for label in found.tolist()])[codes]

    def _error_probability(self, contest: CorrectedScores) -> Floats:
        scores, chances = self._fit.error_curve
        return np.asarray(np.interp(contest.error_scores(self.error_score), scores, chances))

    def _tau_curve(
        self, contest: CorrectedScores, labels: Longs, taus: Iterable[float]
    ) -> list[TauPoint]:
        points = []
        for tau in taus:
            check_arguments({"tau": tau})
            threshold = self._budget.threshold(tau)
            winners = contest.winners(threshold)
            shares = np.mean(winners != contest.claims), np.mean(winners == labels)
            points.append(TauPoint(float(tau), 1 / threshold, *map(float, shares)))
        return points

    def _overrides(self, contest: CorrectedScores, labels: Longs) -> list[RuleOverrides]:
        names, winners = self._fit.guide.names, contest.winners(self._threshold)
        was_right, moved = contest.claims == labels, winners != contest.claims
        kinds = (slice(None), was_right, moved, moved & (winners == labels), moved & was_right)
        counts = (np.bincount(contest.fired[rows], minlength=len(names)).tolist() for rows in kinds)
        return list(map(RuleOverrides._make, zip(names, *counts, strict=True)))

    def _saved_state(self) -> dict[str, Any]:
        limit = {"tau": self._tau, "is_fresh": self._is_fresh}
        return {"fit": self._fit.saved(), "budget": self._budget._asdict(), "limit": limit}

    def _restore_state(self, state: dict[str, Any]) -> None:
        fit = Fit.read(state["fit"], self.classes_, self.n_features_in_)
        scores, confidence = (
            read_floats(state["budget"]["scores"], -1),
            state["budget"]["confidence"],
        )
        tau, is_fresh = state["limit"]["tau"], bool(state["limit"]["is_fresh"])
        require(0 <= tau <= 1 and (confidence is None or 0 < confidence < 1), "limits")
        self._settle(fit, Budget.of(scores, confidence), tau, is_fresh=is_fresh)

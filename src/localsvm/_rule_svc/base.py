"""What `RuleSVC` and `StackedRuleSVC` share, which is all but the way that the SVM is trained."""

import copy
import warnings
from collections.abc import Iterable
from functools import cache, partial
from itertools import starmap
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from localsvm._core import (
    Costs,
    Loss,
    ScoreClassifier,
    accuracy,
    check_arguments,
)
from localsvm._engine import Runner, one_blas_thread
from localsvm._estimators import Description
from localsvm._rule_svc.adapter import check_rules, needs_learning
from localsvm._rule_svc.budget import Budget, Limit, count_allowed
from localsvm._rule_svc.fitted import count_overrides, trace_tau_curve
from localsvm._rule_svc.fitting import fit_rule_model
from localsvm._rule_svc.results import Explanation, RuleOverrides, TauPoint
from localsvm._rule_svc.scores import CorrectedScores, fit_margin_slope
from localsvm._rule_svc.weak_spots import RuledRows, WeakSpot, is_worth_an_edit, measure_spot
from localsvm._table import (
    Fingerprint,
    GroupedFitMixin,
    Schema,
    TableInputMixin,
    count_rows,
    has_no_rows,
    number_labels,
    read_labels,
    table_keys,
    take_rows,
)
from localsvm._typing import Floats, Longs
from localsvm.errors import GuaranteeWarning

_TAUS = (0, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.75, 1)
_N_INFLUENTIAL = 3


class BaseRuleSVC(TableInputMixin, GroupedFitMixin, ScoreClassifier):
    """Rules decide, unless an SVM's objection is among the strongest τ of all."""

    tau: float

    def fit(self, X: Any, y: Any, *, groups: Any = None, time: Any = None) -> Self:
        """Hold rows out, fit rules and correction on the others, and set λ on the held-out ones.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_features)
            Numbers, booleans, text, dates and missing values.
        y : array-like of shape (n_rows,)
            The labels.
        groups : str or array-like of shape (n_rows,), optional
            A column's name, or each row's group. A group's rows are held out together, and such a
            column is no feature.
        time : str or array-like of shape (n_rows,), optional
            A column's name, or each row's date or number. Held-out rows are the later ones.

        Returns
        -------
        self
        """
        runner, arguments = self._runner(), self.get_params(deep=False)
        check_rules(self.rules)
        with one_blas_thread():
            self._fit, self._budget = fit_rule_model(
                X, y, arguments, self._loss(), runner, groups=groups, time=time
            )
        is_fresh = needs_learning(self.rules) or not self._fit.rules.was_learned_from(X, y)
        self._limit = Limit(float(self.tau), is_fresh)
        self._fingerprint = Fingerprint.of(table_keys(X, self._fit.schema))
        self._fit.schema.set_input_attributes(self)
        self.classes_ = self._fit.rules.classes
        self._apply_limit()
        if not is_fresh and self._budget.confidence is not None:
            warnings.warn(
                "These rules were learned from this very table or a near copy, held-out rows "
                "included, so tau is not guaranteed on new data. Let the model learn its own "
                "rules, fit it on other rows, or set the limit on fresh rows (with_tau, or "
                "--tau-data).",
                GuaranteeWarning,
                stacklevel=2,
            )
        self._warn_of_few_rows("held-out rows", "Add rows, or raise validation_fraction or tau")
        return self

    def predict_capped(self, X: Any) -> NDArray[Any]:
        """Predict, overruling at most a share τ of exactly these rows.

        The strongest objections win, so a row's class depends on the other rows.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        scores = self._score(X)
        order = np.argsort(-scores.override_scores(), kind="stable")
        allowed = order[: count_allowed(len(order), self._limit.tau)]
        predicted = scores.rule_prediction.copy()
        predicted[allowed] = scores.predict(1.0)[allowed]
        return np.asarray(self.classes_[predicted])

    def correction(self, X: Any) -> Floats:
        """Compute the correction g, without λ, and without regard to locked rules or `never`.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or (n_rows,) for two classes
            With two classes, a positive value speaks for `classes_[1]`.
        """
        scores = self._score(X)
        if len(self.classes_) > 2:
            return scores.corrections
        return np.asarray(np.diff(scores.corrections)[:, 0] / scores.rule_weight.sum())

    def error_probability(self, X: Any) -> Floats:
        """Estimate the probability that the rules are wrong on each row.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows,)
            Calibrated for each rule, whatever the class weights. It does not depend on τ.
        """
        scores = self._score(X)
        return self._fit.error_probability(scores, self.error_score)

    def with_tau(self, tau: float, X: Any = None, *, groups: Any = None) -> Self:
        """Make a model with another limit, without fitting again.

        Parameters
        ----------
        tau : float
            The largest share of new rows on which the rules may be overruled.
        X : table of shape (n_rows, n_features), optional
            Fresh rows, which need no labels, to set λ on. By default, the rows that set it last.
        groups : str or array-like of shape (n_rows,), optional
            The groups of X, as for `fit`. By default, the column that grouped the training rows.

        Returns
        -------
        estimator
            A copy. This model stays as it is.
        """
        check_is_fitted(self, "classes_")
        check_arguments({"tau": tau})
        model, is_fresh = copy.copy(self), self._limit.is_fresh
        if X is not None:
            scores, grouping = self._score(X).override_scores(), self._fit.group_rows(X, groups)
            model._budget = Budget.of(scores, float(self.confidence), grouping.groups)
            if not (is_fresh := not self._fit.has_seen(X)):
                warnings.warn(
                    "The model or its rules learned from rows of this table, so tau is not "
                    "guaranteed on new data. Set the limit on rows that neither has seen.",
                    GuaranteeWarning,
                    stacklevel=2,
                )
        model.tau, model._limit = tau, Limit(float(tau), is_fresh)
        model._apply_limit()
        model._warn_of_few_rows("rows", "Set the limit on more rows, or raise tau")
        return model

    def tau_curve(self, X: Any, y: Any, taus: Iterable[float] = _TAUS) -> list[TauPoint]:
        """Measure the overruled share and the accuracy at each of several limits.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.
        y : array-like of shape (n_rows,)
            The true labels.
        taus : iterable of float, optional
            The limits. By default, 15 from 0 to 1.

        Returns
        -------
        list of TauPoint
            Named tuples of `tau`, `lambda_`, `overruled` and `accuracy`.
        """
        return trace_tau_curve(self._score(X), self._number_labels(X, y), self._budget, taus)

    def explain(self, X: Any) -> list[Explanation]:
        """Tell for each row which rule fired, whether it stood, and why.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        list of Explanation
            Named tuples of `prediction`, `rule`, `rule_prediction`, `overruled`,
            `error_probability` and `influential_rows`. The attribute `reasons` has the columns
            that caused an override.
        """
        scores = self._score(X)
        if has_no_rows(X):
            return []
        predicted, by_rules = scores.predict(self._threshold), scores.rule_prediction
        is_overruled = predicted != by_rules
        rivals = np.where(is_overruled, by_rules, scores.rival_advantages().argmax(axis=1))
        rows = self._fit.correction.influential_rows(
            X, predicted, rivals, _N_INFLUENTIAL, self._runner()
        )
        names = self._fit.rules.names
        columns = (
            self.classes_[predicted].tolist(),
            [names[fired] for fired in scores.fired],
            self.classes_[by_rules].tolist(),
            is_overruled.tolist(),
            self._fit.error_probability(scores, self.error_score).tolist(),
            [[row for row in some if row >= 0] for some in rows.tolist()],
        )
        told, at = [*starmap(Explanation, zip(*columns, strict=True))], np.flatnonzero(is_overruled)
        overruled = take_rows(X, at), predicted[at], by_rules[at], self._runner()
        reasons = cache(partial(self._fit.correction.reasons, *overruled))
        for place, row in enumerate(at):
            told[row]._find_reasons = partial(lambda place: reasons()[place], place)
        return told

    def weak_spots(self, X: Any = None, y: Any = None) -> list[WeakSpot]:
        """List the conditions under which the rules fail and an edit helps, worst first.

        Parameters
        ----------
        X : table of shape (n_rows, n_features), optional
            By default, the rows that `fit` held out.
        y : array-like of shape (n_rows,), optional
            The true labels of X.

        Returns
        -------
        list of WeakSpot
            Named tuples of `rule`, `conditions`, `n_rows`, `support`, `error_rate`, `suggestion`
            and `gain`, with the attributes `rule_error_rate` and `recall_change`. They are those
            that `fit` found, if on X they gain and are weaker than their rules.
        """
        check_is_fitted(self, "classes_")
        fit = self._fit
        if X is None:
            return [measured for _, measured in fit.weak_spots if measured.gain > 0]
        table = RuledRows(X, *fit.rules.apply(X), self._number_labels(X, y))
        spots = (
            measure_spot(spot, table, fit.rules, fit.schema, fit.class_weights)
            for spot, _ in fit.weak_spots
        )
        return [*filter(is_worth_an_edit, spots)]

    def overrides(self, X: Any = None, y: Any = None) -> list[RuleOverrides]:
        """Count how often each rule is overruled, and to what effect.

        Parameters
        ----------
        X : table of shape (n_rows, n_features), optional
            By default, the rows that `fit` held out.
        y : array-like of shape (n_rows,), optional
            The true labels of X.

        Returns
        -------
        list of RuleOverrides
            Named tuples of `rule`, `n_decided`, `n_right`, `n_overruled`, `n_mended` and
            `n_spoiled`.
        """
        check_is_fitted(self, "classes_")
        scores, labels = self._fit.held_out, self._fit.held_out_labels
        if X is not None:
            scores, labels = self._score(X), self._number_labels(X, y)
        return count_overrides(scores, labels, self._threshold, self._fit.rules.names)

    def _add_to_description(self, description: Description) -> Description:
        labels, _, predicted = decide_held_out(self)
        held_out = {}
        if len(labels):
            held_out = self._fit.report | {
                "n_rows": len(labels),
                "accuracy": accuracy(labels, predicted),
                "majority_accuracy": np.bincount(labels).max() / len(labels),
            }
        costs = find_costs(self) or description.costs
        return description._replace(
            kind="corrected rules", configured=self, costs=costs, held_out=held_out
        )

    def _loss(self) -> Loss:
        raise NotImplementedError

    def _runner(self) -> Runner:
        check_arguments(self.get_params(deep=False), tunable=("C", "gamma"))
        return Runner(self.n_jobs, self.verbose)

    def _apply_limit(self) -> None:
        """Set all that follows from `_fit`, `_budget` and `_limit`, after a fit or a load."""
        fit, (tau, is_fresh) = self._fit, self._limit
        self._threshold = self._budget.threshold(tau)
        self._slope = fit_margin_slope(fit.held_out.margins(self._threshold), fit.held_out_labels)
        self.lambda_ = 1 / self._threshold
        has_bound = is_fresh and self._budget.confidence is not None
        self.guaranteed_ = has_bound or self.lambda_ == 0 or tau == 1
        self.rules_, self.schema_, self.support_ = fit.rules.source, fit.schema, fit.support
        self.best_params_ = fit.best_params

    def _warn_of_few_rows(self, rows: str, advice: str) -> None:
        if needed := self._budget.rows_needed(self._limit.tau):
            warnings.warn(
                f"The rules will never be overruled: tau={self._limit.tau:g} at confidence "
                f"{self.confidence:g} needs {needed:,} {rows}, and there are "
                f"{len(self._budget.scores):,}, with each group counted once. {advice}.",
                GuaranteeWarning,
                stacklevel=3,
            )

    def _score(self, X: Any) -> CorrectedScores:
        check_is_fitted(self, "classes_")
        return self._fit.score(X, self._runner())

    def _score_batches(self, X: Any) -> list[Floats]:
        return [self._score(X).margins(self._threshold)]

    def _number_labels(self, X: Any, y: Any) -> Longs:
        return number_labels(read_labels(y, count_rows(X)), self.classes_)[0]


def describe_validation(model: BaseRuleSVC) -> dict[str, Any]:
    """`RuleFit.report`, for other packages."""
    return model._fit.report


def decide_held_out(model: BaseRuleSVC) -> tuple[Longs, Longs, Longs]:
    """The held-out rows' true classes, those of the rules alone, and the model's."""
    scores = model._fit.held_out
    return model._fit.held_out_labels, scores.rule_prediction, scores.predict(model._threshold)


def share_seen(model: BaseRuleSVC, X: Any) -> float:
    """`RuleFit.share_seen`, for other packages."""
    return model._fit.share_seen(X)


def find_costs(model: BaseRuleSVC) -> Costs | None:
    pricing = model._fit.correction.pricing
    return pricing.costs if pricing else None


def is_guarantee_assumed(model: BaseRuleSVC) -> bool:
    """Whether the guarantee rests on rules from outside not having seen the rows that set λ."""
    rests_on_rows = model.guaranteed_ and model.lambda_ > 0 and model._limit.tau < 1
    return bool(rests_on_rows) and not needs_learning(model.rules)


def list_schemas(model: BaseRuleSVC) -> list[Schema]:
    """Each schema by which some part of a fitted model reads a table."""
    fit = model._fit
    return [fit.schema, fit.rules.schema, fit.correction.embedding.encoder.schema_]

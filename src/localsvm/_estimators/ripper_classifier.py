"""The RIPPER estimator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from localsvm._core import check_arguments, weigh_classes
from localsvm._estimators.description import Description
from localsvm._rules import RuleScore, learn_rule_set, rule_list
from localsvm._table import (
    TREND,
    Fingerprint,
    GroupedFitMixin,
    Schema,
    TableInputMixin,
    TrainingTable,
    has_no_rows,
    read_labels,
    table_keys,
    warn_of_left_out,
)
from localsvm._typing import Floats, Ints, Seed
from localsvm.errors import InputError


class RipperClassifier(TableInputMixin, GroupedFitMixin, ClassifierMixin, BaseEstimator):
    """Learns a short list of readable rules from a raw table, by Cohen's RIPPER.

    Parameters
    ----------
    max_rules : int or None, default=None
        The most rules, not counting `else`. If RIPPER needs more, the rules are instead chosen
        for the accuracy that each adds.
    max_conditions : int or None, default=None
        The most conditions in one rule.
    class_weight : dict, "balanced" or None, default=None
        How much an error on each class counts, above 0. A rare class needs one to get its rules.
    use_columns : list of str or None, default=None
        Columns to learn from even if they look like identifiers.
    random_state : int, RandomState or None, default=None
        Splits the rows into those that grow a rule and those that prune it.

    Attributes
    ----------
    rules_ : RuleSet
        The rules. `print` shows their text.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.

    Examples
    --------
    >>> X = [[age] for age in range(20, 80)] * 2
    >>> y = ["senior" if age > 64 else "adult" for [age] in X]
    >>> print(RipperClassifier(random_state=0).fit(X, y).rules_)  # doctest: +ELLIPSIS
    # Learned from 120 rows, fingerprint ...
    if x0 >= 65 then "senior"  # right on 30 of 30 rows
    else "adult"  # right on 90 of 90 rows
    <BLANKLINE>
    """

    def __init__(
        self,
        *,
        max_rules: int | None = None,
        max_conditions: int | None = None,
        class_weight: Any = None,
        use_columns: Sequence[str] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.class_weight = class_weight
        self.use_columns = use_columns
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, groups: Any = None, time: Any = None) -> Self:
        """Learn the rules.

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
        table = TrainingTable.read(X, groups, time, self.use_columns, reads_text=False)
        fit_ripper(self, X, table, y)
        warn_of_left_out({k: why for k, why in self._schema.left_out.items() if why == TREND})
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the class of the first rule that each row matches.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        fired = self._apply(X)
        return np.asarray(self.classes_[self._rule_classes[fired]])

    def predict_proba(self, X: Any) -> Floats:
        """Give the classes' shares among the training rows of each row's rule, smoothed.

        Each row counts by its class's weight.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns are in the order of `classes_`.
        """
        fired = self._apply(X)
        # One row more, shared by all classes, and half a row for the rule's own, to settle a tie.
        counts = self._counts * self._class_weights + 1 / len(self.classes_)
        counts[np.arange(len(counts)), self._rule_classes] += 0.5
        return np.asarray((counts / counts.sum(axis=1, keepdims=True))[fired])

    def _add_to_description(self, description: Description) -> Description:
        return description._replace(kind="ripper")

    def _apply(self, X: Any) -> NDArray[np.intp]:
        check_is_fitted(self)
        if has_no_rows(X):
            return np.zeros(0, np.intp)
        rules = rule_list(self.rules_)
        self._schema.read(X, rules.columns)  # Reports unseen categories and bad cells.
        return rules.apply(X, self._schema)


def fit_ripper(model: RipperClassifier, X: Any, table: TrainingTable, y: Any) -> None:
    """As `model.fit`, where `X` has already been read into `table`."""
    check_arguments(model.get_params())
    schema = table.schema.without_text()
    # A rule on a period that has passed would never fire again.
    trends = dict.fromkeys(table.trends if len(table.trends) < len(schema.used) else (), TREND)
    table = replace(table, schema=schema.with_left_out(schema.left_out | trends))
    classes, positions = np.unique(read_labels(y, table.n_rows), return_inverse=True)
    labels = positions.astype(np.int32)
    model._class_weights = weigh_rule_classes(model.class_weight, classes, labels)
    limits = model.max_rules, model.max_conditions
    model.rules_, model._rule_classes, model._counts = learn_rule_set(
        X, table, classes, labels, model._class_weights, *limits, model.random_state
    )
    model.classes_, model._schema = classes, table.schema
    model._fingerprint = Fingerprint.of(table_keys(table, table.schema))
    table.schema.set_input_attributes(model)


def weigh_rule_classes(class_weight: Any, classes: NDArray[Any], labels: Ints) -> Floats:
    """`class_weight` as (n_classes,), scaled so that the rows' mean weight is 1."""
    weights = weigh_classes(class_weight, classes, labels, np.ones(len(labels)))
    if not weights.all():
        raise InputError("For rules, each class_weight must be above 0. Drop the class instead.")
    return np.asarray(weights / weights[labels].mean())


def ripper_schema(model: RipperClassifier) -> Schema:
    """The columns of the table that a fitted model learned from."""
    check_is_fitted(model)
    schema: Schema = model._schema
    return schema


def evaluate_ripper(model: RipperClassifier, X: Any, y: Any) -> list[RuleScore]:
    """As `model.rules_.evaluate(X, y)`, but with columns found and read as in `model.predict`."""
    schema = ripper_schema(model)
    return rule_list(model.rules_).evaluate(X, y, schema)

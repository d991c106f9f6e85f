"""The RIPPER estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from localsvm._core import check_arguments
from localsvm._rules import RuleSet, learn_rule_set
from localsvm._table import Schema, count_rows, read_labels
from localsvm._typing import Floats


class RipperClassifier(ClassifierMixin, BaseEstimator):
    """Learns a short list of readable rules from a raw table, by Cohen's RIPPER.

    Parameters
    ----------
    max_rules : int or None, default=None
        The most rules, not counting `else`. If RIPPER needs more, the rules are instead chosen
        for the accuracy that each adds.
    max_conditions : int or None, default=None
        The most conditions in one rule.
    random_state : int, RandomState or None, default=None
        Splits the rows into those that grow a rule and those that prune it.

    Attributes
    ----------
    rules_ : RuleSet
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the table's columns have names.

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
        random_state: Any = None,
    ) -> None:
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the rules. `X` may hold numbers, text, booleans, dates and missing values."""
        check_arguments(self.get_params())
        schema = Schema.infer(X)
        classes, indices = np.unique(read_labels(y, count_rows(X)), return_inverse=True)
        self.rules_, self._rule_classes, self._counts = learn_rule_set(
            X, schema, classes, indices.astype(np.int32), **self.get_params()
        )
        self.classes_, self._schema = classes, schema
        schema.describe(self)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of the first rule that each row matches."""
        fired = self._apply(X)
        return np.asarray(self.classes_[self._rule_classes[fired]])

    def predict_proba(self, X: Any) -> Floats:
        """The classes' shares among the training rows that each row's rule decided, smoothed."""
        fired = self._apply(X)
        # One row more, shared by all classes, and half a row for the rule's own, to settle a tie.
        counts = self._counts + 1 / len(self.classes_)
        counts[np.arange(len(counts)), self._rule_classes] += 0.5
        return np.asarray((counts / counts.sum(axis=1, keepdims=True))[fired])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.sparse = inputs.string = True
        return tags

    def _apply(self, X: Any) -> NDArray[np.intp]:
        check_is_fitted(self)
        self._schema.read(X, self.rules_._columns)  # Reports unseen categories and bad cells.
        return self.rules_._apply(X, self._schema)

    def _saved_state(self) -> dict[str, Any]:
        return {
            "rules": self.rules_,
            "schema": self._schema,
            "counts": self._counts,
            "rule_classes": self._rule_classes,
        }

    def _restore_state(self, state: dict[str, Any]) -> None:
        self.rules_, self._schema = state["rules"], state["schema"]
        self._counts, self._rule_classes = state["counts"], state["rule_classes"]
        if not (
            isinstance(self.rules_, RuleSet)
            and isinstance(self._schema, Schema)
            and all(name in self._schema for name in self.rules_._columns)
            and isinstance(self._counts, np.ndarray)
            and isinstance(self._rule_classes, np.ndarray)
            and self._counts.dtype == self._rule_classes.dtype == np.int64
            and self._counts.shape == (len(self.rules_._rules), len(self.classes_))
            and self._rule_classes.shape == (len(self._counts),)
            and min(self._counts.min(), self._rule_classes.min()) >= 0
            and self._rule_classes.max() < len(self.classes_)
        ):
            raise ValueError("the rules do not fit their counts, classes or columns")

"""The RIPPER estimator."""

from contextlib import suppress
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from localsvm._engine.jit import Floats, Ints, Longs
from localsvm._table import Schema, count_rows, read_labels
from localsvm.rules import provenance
from localsvm.rules.binning import rank_columns
from localsvm.rules.budget import spend_rules
from localsvm.rules.checking import as_labels
from localsvm.rules.learning import Learned, TooManyRules, learn_rules
from localsvm.rules.ruleset import RuleSet
from localsvm.rules.search import Search, without
from localsvm.rules.syntax import Constant, Exact, Line, Rule
from localsvm.rules.wording import columns_told_apart, word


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

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "max_rules": [Interval(Integral, 1, None, closed="left"), None],
        "max_conditions": [Interval(Integral, 1, None, closed="left"), None],
        "random_state": ["random_state"],
    }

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
        self._validate_params()
        schema = Schema.infer(X)
        classes, indices = np.unique(read_labels(y, count_rows(X)), return_inverse=True)
        labels = indices.astype(np.int32)
        search = Search(rank_columns(X, schema), len(labels))
        learned, counts = _settle(self._learn(search, labels), search, labels)
        self.rules_ = RuleSet._of_any_size(_write(X, schema, search, learned, counts, classes))
        self.classes_, self._counts, self._schema = classes, counts, schema
        self._rule_classes = np.array([rule.label for rule in learned], np.int64)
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

    def _learn(self, search: Search, labels: Ints) -> list[Learned]:
        random = make_generator(self.random_state)
        if self.max_rules is None:
            return learn_rules(search, labels, self.max_conditions, np.inf, random)
        with suppress(TooManyRules):
            # RIPPER deletes some of its rules in the end, so it may overshoot for a while.
            most = 1.5 * self.max_rules + 3
            rules = learn_rules(search, labels, self.max_conditions, most, random)
            if len(rules) <= self.max_rules:
                return rules
        return spend_rules(search, labels, self.max_rules, self.max_conditions, random)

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


def make_generator(random_state: Any) -> np.random.Generator:
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def _settle(rules: list[Learned], search: Search, labels: Ints) -> tuple[list[Learned], Longs]:
    """Add the default, and count the classes among the rows that each rule decides.

    A rule goes if another class leads there, or if it only says what the default says next.
    """
    n_classes, rows = labels.max() + 1, search.all_rows
    kept, counts = [], []
    for rule in rules:
        decided = search.cover(rule.body, rows)
        own = np.bincount(labels[decided], minlength=n_classes)
        if own[rule.label] == own.max() > 0:
            kept.append(rule)
            counts.append(own)
            rows = without(rows, decided)
    rest = np.bincount(labels[rows], minlength=n_classes)
    default = int(np.lexsort([np.bincount(labels), rest])[-1])
    while kept and kept[-1].label == default:
        kept.pop()
        rest += counts.pop()
    return [*kept, Learned((), default)], np.array([*counts, rest], np.int64)


def _write(
    X: Any,
    schema: Schema,
    search: Search,
    learned: list[Learned],
    counts: Longs,
    classes: NDArray[Any],
) -> str:
    labels = as_labels(classes)
    rules = [Rule(word(body, search), Constant(labels[label])) for body, label in learned]
    varied = sorted(search.columns, key=lambda ranked: -len(ranked.values))[: provenance.N_COLUMNS]
    lines = [Line(comment=provenance.write_fingerprint(X, [c.column.name for c in varied]))]
    conditions = (condition for rule in rules for condition in rule.conditions)
    lines += [Line(Exact(name)) for name in columns_told_apart(conditions, schema)]
    for rule, (_, label), own in zip(rules, learned, counts, strict=True):
        lines.append(Line(rule, f"# right on {own[label]} of {own.sum()} rows"))
    return "\n".join(map(str, lines))

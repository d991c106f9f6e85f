"""From a labelled table to a `RuleSet`."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from localsvm._rules.binning import rank_columns
from localsvm._rules.checking import as_labels
from localsvm._rules.decision_list import RuleList
from localsvm._rules.greedy import learn_greedy_rules
from localsvm._rules.provenance import N_FINGERPRINT_COLUMNS, write_fingerprint
from localsvm._rules.ripper import LearnedRule, TooManyRulesError, learn_ripper_rules
from localsvm._rules.rounding import columns_needing_exact_match, to_conditions
from localsvm._rules.rule_set import RuleSet, as_rule_set
from localsvm._rules.search import BinnedTable, remove_rows
from localsvm._rules.syntax import Constant, ExactMatch, Line, Rule
from localsvm._table import Schema, TrainingTable
from localsvm._typing import Ints, Longs, Seed


def learn_rule_set(
    X: Any,
    table: TrainingTable,
    classes: NDArray[Any],
    labels: Ints,
    max_rules: int | None,
    max_conditions: int | None,
    random_state: Seed,
) -> tuple[RuleSet, Longs, Longs]:
    """Learn rules by RIPPER, or greedily if RIPPER needs more than `max_rules`.

    Parameters
    ----------
    X : the training table, which `table` has read
    classes : (n_classes,)
    labels : (n_rows,) indices into `classes`

    Returns
    -------
    rules : RuleSet
    rule_classes : (n_rules,) the index of each rule's class, `else` included
    counts : (n_rules, n_classes) the training rows of each class that each rule decides
    """
    binned = BinnedTable(rank_columns(table), len(labels), table.grouping)
    found = _learn(binned, labels, max_rules, max_conditions, make_generator(random_state))
    learned, counts = _finalize(found, binned, labels)
    rules = as_rule_set(RuleList(_write_rules(X, table.schema, binned, learned, counts, classes)))
    return rules, np.array([rule.label for rule in learned], np.int64), counts


def _learn(
    binned: BinnedTable,
    labels: Ints,
    max_rules: int | None,
    max_conditions: int | None,
    rng: np.random.Generator,
) -> list[LearnedRule]:
    if max_rules is None:
        return learn_ripper_rules(binned, labels, max_conditions, np.inf, rng)
    with suppress(TooManyRulesError):
        # RIPPER deletes some of its rules in the end, so it may overshoot for a while.
        rules = learn_ripper_rules(binned, labels, max_conditions, 1.5 * max_rules + 3, rng)
        if len(rules) <= max_rules:
            return rules
    return learn_greedy_rules(binned, labels, max_rules, max_conditions, rng)


def make_generator(random_state: Seed) -> np.random.Generator:
    """A NumPy generator, seeded from scikit-learn's kind of `random_state`."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def _finalize(
    rules: list[LearnedRule], binned: BinnedTable, labels: Ints
) -> tuple[list[LearnedRule], Longs]:
    """Add `else`, and count the classes among the rows that each rule decides.

    A rule is dropped if another class is commoner among its rows, or if it stands just before an
    `else` of the same class.
    """
    n_classes, rows = labels.max() + 1, binned.all_rows
    kept, counts = [], []
    for rule in rules:
        decided = binned.covered_rows(rule.body, rows)
        class_counts = np.bincount(labels[decided], minlength=n_classes)
        if class_counts[rule.label] == class_counts.max() > 0:
            kept.append(rule)
            counts.append(class_counts)
            rows = remove_rows(rows, decided)
    rest = np.bincount(labels[rows], minlength=n_classes)
    default = int(np.lexsort([np.bincount(labels), rest])[-1])
    while kept and kept[-1].label == default:
        kept.pop()
        rest += counts.pop()
    return [*kept, LearnedRule((), default)], np.array([*counts, rest], np.int64)


def _write_rules(
    X: Any,
    schema: Schema,
    binned: BinnedTable,
    learned: list[LearnedRule],
    counts: Longs,
    classes: NDArray[Any],
) -> str:
    """The rules' text, with the table's fingerprint and each rule's accuracy as comments."""
    labels = as_labels(classes)
    bodies = [to_conditions(rule.body, binned) for rule in learned]
    by_variety = sorted(binned.columns, key=lambda ranked: -len(ranked.values))
    most_varied = [ranked.column.name for ranked in by_variety[:N_FINGERPRINT_COLUMNS]]
    lines = [Line(comment=write_fingerprint(X, most_varied))]
    conditions = (condition for body in bodies for condition in body)
    lines += [Line(ExactMatch(name)) for name in columns_needing_exact_match(conditions, schema)]
    for body, (_, label), class_counts in zip(bodies, learned, counts, strict=True):
        rule = Rule(body, Constant(labels[label]))
        lines.append(Line(rule, f"# right on {class_counts[label]} of {class_counts.sum()} rows"))
    return "\n".join(map(str, lines))

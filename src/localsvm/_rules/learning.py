"""From a labelled table to a `RuleSet`."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from localsvm._rules.binning import rank_columns
from localsvm._rules.checking import as_labels
from localsvm._rules.column_types import write_types
from localsvm._rules.decision_list import RuleList
from localsvm._rules.greedy import learn_greedy_rules
from localsvm._rules.growing import BinnedTable, remove_rows
from localsvm._rules.provenance import N_FINGERPRINT_COLUMNS, write_counts, write_fingerprint
from localsvm._rules.ripper import LearnedRule, TooManyRulesError, learn_ripper_rules
from localsvm._rules.rounding import columns_needing_exact_match, to_conditions
from localsvm._rules.rule_set import RuleSet, as_rule_set
from localsvm._rules.sql import find_types_to_note
from localsvm._rules.syntax import Constant, ExactMatch, Line, Rule
from localsvm._table import Schema, TrainingTable
from localsvm._typing import Floats, Ints, Longs, Seed


def learn_rule_set(
    X: Any,
    table: TrainingTable,
    classes: NDArray[Any],
    labels: Ints,
    class_weights: Floats,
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
    class_weights : (n_classes,) all positive

    Returns
    -------
    rules : RuleSet
    rule_classes : (n_rules,) the index of each rule's class, `else` included
    counts : (n_rules, n_classes) the training rows of each class that each rule decides
    """
    binned = BinnedTable(rank_columns(table), len(labels), table.grouping)
    rng = make_generator(random_state)
    rows = _sample_by_weight(labels, class_weights, rng)
    found = _learn(binned, labels, rows, max_rules, max_conditions, rng)
    learned, counts = _finalize(found, binned, labels, class_weights)
    rules = as_rule_set(RuleList(_write_rules(X, table.schema, binned, learned, counts, classes)))
    return rules, np.array([rule.label for rule in learned], np.int64), counts


def _sample_by_weight(labels: Ints, class_weights: Floats, rng: np.random.Generator) -> Ints:
    """All rows of the heaviest class, and of each other a share in proportion to its weight.

    RIPPER counts rows. Repeating the heavy ones would make their noise look like a pattern.
    """
    is_kept, shares = np.ones(len(labels), np.bool_), class_weights / class_weights.max()
    for label in np.flatnonzero(shares < 1):
        members = rng.permutation(np.flatnonzero(labels == label))
        is_kept[members[max(1, round(shares[label] * len(members))) :]] = False
    return np.flatnonzero(is_kept).astype(np.int32)


def _learn(
    binned: BinnedTable,
    labels: Ints,
    rows: Ints,
    max_rules: int | None,
    max_conditions: int | None,
    rng: np.random.Generator,
) -> list[LearnedRule]:
    if max_rules is None:
        return learn_ripper_rules(binned, labels, rows, max_conditions, np.inf, rng)
    with suppress(TooManyRulesError):
        # RIPPER deletes some of its rules in the end, so it may overshoot for a while.
        rules = learn_ripper_rules(binned, labels, rows, max_conditions, 1.5 * max_rules + 3, rng)
        if len(rules) <= max_rules:
            return rules
    return learn_greedy_rules(binned, labels, rows, max_rules, max_conditions, rng)


def make_generator(random_state: Seed) -> np.random.Generator:
    """A NumPy generator, seeded from scikit-learn's kind of `random_state`."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def _finalize(
    rules: list[LearnedRule], binned: BinnedTable, labels: Ints, class_weights: Floats
) -> tuple[list[LearnedRule], Longs]:
    """Add `else`, and count the classes among the rows that each rule decides.

    A rule is dropped if another class weighs more among its rows, or if it stands just before an
    `else` of the same class.
    """
    n_classes, rows = labels.max() + 1, binned.all_rows
    kept, counts = [], []
    for rule in rules:
        decided = binned.covered_rows(rule.body, rows)
        class_counts = np.bincount(labels[decided], minlength=n_classes)
        totals = class_counts * class_weights
        if totals[rule.label] == totals.max() > 0:
            kept.append(rule)
            counts.append(class_counts)
            rows = remove_rows(rows, decided)
    rest = np.bincount(labels[rows], minlength=n_classes)
    default = int(np.lexsort([np.bincount(labels), rest * class_weights])[-1])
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
    """The rules' text, with the table's fingerprint and types and each rule's accuracy."""
    labels = as_labels(classes)
    bodies = [to_conditions(rule.body, binned) for rule in learned]
    by_variety = sorted(binned.columns, key=lambda ranked: -len(ranked.values))
    most_varied = [ranked.column.name for ranked in by_variety[:N_FINGERPRINT_COLUMNS]]
    conditions = [condition for body in bodies for condition in body]
    lines = [Line(ExactMatch(name)) for name in columns_needing_exact_match(conditions, schema)]
    for body, (_, label), class_counts in zip(bodies, learned, counts, strict=True):
        rule = Rule(body, Constant(labels[label]))
        lines.append(Line(rule, write_counts(class_counts[label], class_counts.sum())))
    rules = RuleList("\n".join(map(str, lines)))
    # Only the model knows the stray words that it takes as missing.
    names = [name for name in rules.columns if not schema[name].missing_words]
    types = write_types(find_types_to_note(rules, X, names))
    return "\n".join([write_fingerprint(X, most_varied), *types, str(rules)])

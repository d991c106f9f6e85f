"""From a labelled table to a `RuleSet`."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from localsvm._rules import provenance
from localsvm._rules.binning import rank_columns
from localsvm._rules.budget import spend_rules
from localsvm._rules.checking import as_labels
from localsvm._rules.decision_list import RuleList
from localsvm._rules.ripper import Learned, TooManyRules, learn_rules
from localsvm._rules.rounding import columns_told_apart, word
from localsvm._rules.rule_set import RuleSet, as_rule_set
from localsvm._rules.search import Search, without
from localsvm._rules.syntax import Constant, Exact, Line, Rule
from localsvm._table import Schema
from localsvm._typing import Ints, Longs, Seed


def learn_rule_set(
    X: Any,
    schema: Schema,
    classes: NDArray[Any],
    labels: Ints,
    max_rules: int | None,
    max_conditions: int | None,
    random_state: Seed,
) -> tuple[RuleSet, Longs, Longs]:
    """The rules, each one's class (n_rules,), and the rows it decides (n_rules, n_classes)."""
    search = Search(rank_columns(X, schema), len(labels))
    found = _learn(search, labels, max_rules, max_conditions, make_generator(random_state))
    learned, counts = _settle(found, search, labels)
    rules = as_rule_set(RuleList(_write(X, schema, search, learned, counts, classes)))
    return rules, np.array([rule.label for rule in learned], np.int64), counts


def _learn(
    search: Search,
    labels: Ints,
    max_rules: int | None,
    max_conditions: int | None,
    random: np.random.Generator,
) -> list[Learned]:
    if max_rules is None:
        return learn_rules(search, labels, max_conditions, np.inf, random)
    with suppress(TooManyRules):
        # RIPPER deletes some of its rules in the end, so it may overshoot for a while.
        rules = learn_rules(search, labels, max_conditions, 1.5 * max_rules + 3, random)
        if len(rules) <= max_rules:
            return rules
    return spend_rules(search, labels, max_rules, max_conditions, random)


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

"""Fits rules and correction, and keeps the held-out rows away from both."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from localsvm._engine.jit import Floats, Longs
from localsvm._engine.threads import Runner
from localsvm._table import Schema, TableEncoder, count_rows, read_labels, take_rows, text
from localsvm.errors import InputError
from localsvm.guided._budget import Budget
from localsvm.guided._contest import Contest, fit_error_curve
from localsvm.guided._correction import Correction, train_atlas
from localsvm.guided._guides import Guide, fit_guide, needs_learning
from localsvm.guided._study import Method, Study, Trial
from localsvm.guided._tuning import tune
from localsvm.guided._weak_spots import Cases, Spot, WeakSpot, confirm_spots, find_spots
from localsvm.local._state import read_floats, read_indices, require
from localsvm.rules.ruleset import RuleSet

_FEWEST_ROWS = 2
#: Without held-out rows, this share is kept from the search for weak spots, to measure them.
_SPOT_CHECK_SHARE = 0.3


@dataclass(frozen=True)
class Fit:
    """All that a model learns that does not depend on τ."""

    schema: Schema
    guide: Guide
    correction: Correction
    support: Longs
    chosen: dict[str, Any]
    #: Rows that the correction did not train on, and their true classes.
    evidence: Contest
    labels: Longs
    error_curve: Floats
    spots: list[tuple[Spot, WeakSpot]]
    #: The training table's number of rows and its checksum, to recognise it when it comes back.
    fingerprint: Floats

    def contest(self, X: Any, runner: Runner) -> Contest:
        return _hold_contest(self.guide, self.correction, X, runner)

    def trained_on(self, X: Any) -> bool:
        n_rows, checksum = self.fingerprint
        if count_rows(X) != n_rows:
            return False
        return bool(abs(_checksum(X, self.correction.encoder) - checksum) < 1e-9)

    def has_seen(self, X: Any) -> bool:
        """Whether `X` is the table that the model, or its rules, learned from."""
        return self.trained_on(X) or rules_saw(self.guide, X)

    def saved(self) -> dict[str, Any]:
        return vars(self) | {
            "guide": {"source": self.guide.source, "schema": self.guide.schema},
            "correction": self.correction._asdict(),
            "evidence": self.evidence._asdict(),
        }

    @classmethod
    def read(cls, state: dict[str, Any], classes: Any, n_features: int) -> "Fit":
        schema, n_classes = state["schema"], len(classes)
        guide = Guide(state["guide"]["source"], classes, state["guide"]["schema"])
        correction = Correction.read(state["correction"], n_classes)
        for some in (schema, guide.schema, correction.encoder.schema_):
            require(isinstance(some, Schema) and some.n_columns == n_features, "columns")
        require(hasattr(guide.source, "predict"), "rules")
        labels = read_indices(state["labels"], n_classes, -1, dtype=np.int64)
        n, n_rules, saved = len(labels), len(guide.names), state["evidence"]
        evidence = Contest(
            read_indices(saved["fired"], n_rules, n, dtype=np.int64),
            read_indices(saved["claims"], n_classes, n, dtype=np.int64),
            read_floats(saved["corrections"], n, n_classes),
            correction.authority,
        )
        spots = [(Spot(*spot), WeakSpot(*found)) for spot, found in state["spots"]]
        require(all(s.fired in range(n_rules) for s, _ in spots), "weak spots and rules")
        require(all(s.label in range(n_classes) for s, _ in spots), "weak spots and classes")
        support = read_indices(state["support"], 2**62, -1, dtype=np.int64)
        curve = read_floats(state["error_curve"], 2, -1)
        chosen, fingerprint = dict(state["chosen"]), read_floats(state["fingerprint"], 2)
        return cls(
            schema, guide, correction, support, chosen, evidence, labels, curve, spots, fingerprint
        )


def fit_all(
    X: Any, y: Any, options: Mapping[str, Any], method: Method, runner: Runner
) -> tuple[Fit, Budget]:
    schema = Schema.infer(X)
    classes, labels = _read_classes(y, count_rows(X))
    seed = int(check_random_state(options["random_state"]).randint(2**31 - 1))
    held, teaching, training = _split(len(labels), options, seed)

    rules = options["rules"]
    if isinstance(rules, RuleSet):
        rules.check(X, classes[labels])
    guide = fit_guide(rules, take_rows(X, teaching), labels[teaching], classes, schema, seed)
    cases = Cases(X, *guide.apply(X), labels)

    known = cases.take(training)
    encoder = TableEncoder(scaling="robust" if options["preprocess"] else "none")
    answers = (known.fired, known.claims)
    matrix = encoder.fit_transform(known.X, known.labels)
    study = Study.prepare(method, matrix, answers, known.labels, len(classes), seed, runner)
    del matrix  # The study holds a copy.
    choice = tune(study, options["C"], options["gamma"])
    atlas, sources, support = train_atlas(study, choice)
    is_held_out = options["validation_fraction"] > 0
    trial = study.try_out(choice) if method.weigh or not is_held_out else None
    ones = np.ones(len(classes))
    weights = (trial.contest.authority, trial.gains) if trial else (ones, ones)
    correction = Correction(encoder, atlas, training[sources], *weights)

    schema = _keeping(schema, X, guide, encoder)
    with warnings.catch_warnings():
        # The user did not choose the split, so a category that it hid is no news.
        warnings.filterwarnings("ignore", "Categories unseen in training")
        fresh = cases.take(held) if is_held_out else known
        contest, checksum = _contest_of(fresh, correction, runner), _checksum(X, encoder)
    budget = Budget.of(contest.error_scores(), options["confidence"] if is_held_out else None)
    evidence, truth = (contest, fresh.labels) if is_held_out else _out_of_fold(trial, known)
    curve = fit_error_curve(evidence.error_scores(options["error_score"]), evidence.claims != truth)

    if not is_held_out:
        order = np.random.default_rng(seed).permutation(len(training))
        fresh, known = map(known.take, np.split(order, [int(_SPOT_CHECK_SHARE * len(order))]))
    spots = confirm_spots(list(find_spots(known, schema, seed)), fresh, guide, schema)
    chosen = {"C": choice.C, "gamma": float(np.median(atlas.bank.gammas))}
    chosen |= {"n_neighbors": choice.n_neighbors} if study.is_local else {}
    parts = (schema, guide, correction, training[support], chosen, evidence, truth, curve, spots)
    return Fit(*parts, np.array([len(labels), checksum])), budget


def rules_saw(guide: Guide, X: Any) -> bool:
    return isinstance(guide.source, RuleSet) and guide.source._was_learned_from(X)


def _hold_contest(guide: Guide, correction: Correction, X: Any, runner: Runner) -> Contest:
    if not count_rows(X):
        raise InputError("The table is empty: found 0 sample(s) while a minimum of 1 is required.")
    outputs = correction.outputs(X, runner)
    return Contest(*guide.apply(X), outputs, correction.authority)


def _contest_of(cases: Cases, correction: Correction, runner: Runner) -> Contest:
    nothing = np.zeros((0, len(correction.gains)))
    outputs = correction.outputs(cases.X, runner) if len(cases.labels) else nothing
    return Contest(cases.fired, cases.claims, outputs, correction.authority)


def _out_of_fold(trial: Trial | None, known: Cases) -> tuple[Contest, Longs]:
    assert trial is not None
    return trial.contest, known.labels[trial.rows]


def _read_classes(y: Any, n_rows: int) -> tuple[Any, Longs]:
    classes, labels = np.unique(read_labels(y, n_rows), return_inverse=True)
    if len(classes) < 2:
        [only] = classes.tolist()
        raise InputError(f"Training needs two classes or more, but y has only one class, {only!r}.")
    return classes, labels


def _split(n_rows: int, options: Mapping[str, Any], seed: int) -> tuple[Longs, Longs, Longs]:
    """The rows that are held out, those that teach the rules, and those that teach the SVM."""
    # Not stratified: the binomial bound is for rows that are drawn as new ones will be.
    order = np.random.default_rng(seed).permutation(n_rows)
    n_held = min(int(options["validation_fraction"] * n_rows + 1e-9), n_rows - _FEWEST_ROWS)
    held, rest = np.split(order, [n_held])
    teaching = training = rest
    if options["rule_fraction"] and needs_learning(options["rules"]):
        teaching, training = np.split(rest, [round(options["rule_fraction"] * len(rest))])
        if min(len(teaching), len(training)) < _FEWEST_ROWS:
            raise InputError(
                f"rule_fraction={options['rule_fraction']} leaves {len(teaching)} rows for the "
                f"rules and {len(training)} for the correction; each needs {_FEWEST_ROWS}."
            )
    return np.sort(held), np.sort(teaching), np.sort(training)


def _keeping(schema: Schema, X: Any, guide: Guide, encoder: TableEncoder) -> Schema:
    """The table's schema, in which no column that any part reads is left out."""
    if not schema.left_out:
        return schema
    needed = set(encoder.schema_.used)
    if isinstance(guide.source, RuleSet):
        needed |= {schema.names[at] for at in text.match(guide.source._columns, schema.names)}
    elif isinstance(guide.source, list) or hasattr(guide.source, "predict"):
        needed = set(schema.names)
    return Schema.infer(X, keep=needed) if needed & set(schema.left_out) else schema


def _checksum(X: Any, encoder: TableEncoder) -> float:
    """The same for any order of the rows, and any container."""
    matrix = encoder.transform(X)
    return float(np.cos(np.arcsinh(matrix @ np.sin(1.0 + np.arange(matrix.shape[1])))).mean())

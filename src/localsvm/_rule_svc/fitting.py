"""Fits rules and correction, and keeps the held-out rows away from both."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from localsvm._engine import Runner
from localsvm._estimators import read_targets
from localsvm._rule_svc.adapter import RuleAdapter, fit_guide, needs_learning
from localsvm._rule_svc.budget import Budget
from localsvm._rule_svc.correction import Correction, train_atlas
from localsvm._rule_svc.correction_cv import CorrectionCV, Method
from localsvm._rule_svc.fingerprint import Fingerprint
from localsvm._rule_svc.fitted import Fit
from localsvm._rule_svc.scores import CorrectedScores, fit_error_curve
from localsvm._rule_svc.tuning import tune_correction
from localsvm._rule_svc.weak_spots import Cases, confirm_spots, find_spots
from localsvm._rules import RuleSet
from localsvm._table import Schema, TableEncoder, count_rows, match_texts, read_labels, take_rows
from localsvm._tuning import Embedding, tune_on_table
from localsvm._typing import Longs
from localsvm.errors import InputError

_FEWEST_ROWS = 2
#: On fewer rows, a learned metric would mostly follow their noise.
_FEWEST_METRIC_ROWS = 500
_METRIC_EFFORT = 0.3
#: Without held-out rows, this share is kept from the search for weak spots, to measure them.
_SPOT_CHECK_SHARE = 0.3


def fit_all(
    X: Any, y: Any, options: Mapping[str, Any], method: Method, runner: Runner
) -> tuple[Fit, Budget]:
    schema = Schema.infer(X)
    classes, labels = _read_classes(y, count_rows(X))
    seed = int(check_random_state(options["random_state"]).randint(2**31 - 1))
    held, teaching, training = _split(len(labels), options, seed)

    if isinstance(rules := options["rules"], RuleSet):
        rules.check(X, classes[labels])
    guide = fit_guide(rules, take_rows(X, teaching), labels[teaching], classes, schema, seed)
    cases = Cases(X, *guide.apply(X), labels)
    known, fresh = cases.take(training), cases.take(held)

    embedding, study = _prepare(known, len(classes), options["preprocess"], method, seed, runner)
    choice = tune_correction(study, options["C"], options["gamma"])
    atlas, sources, support = train_atlas(study, choice)
    trial = study.try_out(choice)
    correction = Correction(
        embedding, atlas, training[sources], trial.contest.authority, trial.gains
    )

    with warnings.catch_warnings():
        # The user did not choose the split, so a category that it hid is no news.
        warnings.filterwarnings("ignore", "Categories unseen in training")
        fingerprint = Fingerprint.of(X, embedding)
        if options["validation_fraction"]:
            evidence, truth = _contest_of(fresh, correction, runner), fresh.labels
            budget = Budget.of(evidence.error_scores(), float(options["confidence"]))
        else:
            evidence, truth = trial.contest, known.labels[trial.rows]
            budget = Budget.of(_contest_of(known, correction, runner).error_scores(), None)
            fresh, known = _divide(known, seed)

    schema = _keeping(schema, X, guide, embedding.encoder)
    scores = evidence.error_scores(options["error_score"])
    chosen = {"C": choice.C, "gamma": float(np.median(atlas.bank.gammas))}
    return Fit(
        schema=schema,
        guide=guide,
        correction=correction,
        support=training[support],
        chosen=chosen | ({"n_neighbors": choice.n_neighbors} if study.is_local else {}),
        evidence=evidence,
        labels=truth,
        error_curve=fit_error_curve(scores, evidence.claims != truth),
        spots=confirm_spots(list(find_spots(known, schema, seed)), fresh, guide, schema),
        fingerprint=fingerprint,
    ), budget


def _prepare(
    known: Cases, n_classes: int, preprocess: bool, method: Method, seed: int, runner: Runner
) -> tuple[Embedding, CorrectionCV]:
    """Turn the correction's rows into the matrix that its kernel sees."""
    if preprocess and len(known.labels) >= _FEWEST_METRIC_ROWS and np.ptp(known.labels):
        *_, targets = read_targets(known.X, known.labels, None, None)
        random = np.random.RandomState(seed)
        embedding, matrix, *_ = tune_on_table(
            known.X, targets, random, runner, tune_settings=False, effort=_METRIC_EFFORT
        )
    else:
        encoder = TableEncoder(scaling="robust" if preprocess else "none")
        matrix = encoder.fit_transform(known.X, known.labels)
        embedding = Embedding(encoder, np.ones(encoder.sources_.max() + 1))
    answers = (known.fired, known.claims)
    return embedding, CorrectionCV.prepare(
        method, matrix, answers, known.labels, n_classes, seed, runner
    )


def _contest_of(cases: Cases, correction: Correction, runner: Runner) -> CorrectedScores:
    nothing = np.zeros((0, len(correction.gains)))
    outputs = correction.outputs(cases.X, runner) if len(cases.labels) else nothing
    return CorrectedScores(cases.fired, cases.claims, outputs, correction.authority)


def _divide(cases: Cases, seed: int) -> tuple[Cases, Cases]:
    """Rows that measure weak spots, and rows that find them."""
    order = np.random.default_rng(seed).permutation(len(cases.labels))
    measuring, finding = np.split(order, [int(_SPOT_CHECK_SHARE * len(order))])
    return cases.take(measuring), cases.take(finding)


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


def _keeping(schema: Schema, X: Any, guide: RuleAdapter, encoder: TableEncoder) -> Schema:
    """The table's schema, in which no column that any part reads is left out."""
    if not schema.left_out:
        return schema
    needed = set(encoder.schema_.used)
    if isinstance(guide.source, RuleSet):
        needed |= {schema.names[at] for at in match_texts(guide.source._columns, schema.names)}
    elif isinstance(guide.source, list) or hasattr(guide.source, "predict"):
        needed = set(schema.names)
    return Schema.infer(X, keep=needed) if needed & set(schema.left_out) else schema

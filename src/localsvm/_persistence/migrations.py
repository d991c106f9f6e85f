"""Brings the saved state of a released model file up to the form that `format.py` specifies."""

from collections.abc import Callable
from typing import Any

import numpy as np

from localsvm._core import KernelModels, Stages, Surroundings
from localsvm._persistence.fields import Number
from localsvm._table import UsualValues

State = dict[str, Any]


def _falk_from_1(state: State) -> State:
    """Version 1 knew only balls. Those are of one size, so their rows were a matrix."""
    table = state["neighborhoods"]
    lists = {"members": table.ravel(), "starts": np.arange(len(table) + 1) * table.shape[1]}
    return state | {"neighborhoods": lists, "cover": "balls", "n_iter": 0, "role_columns": []}


def calibration_in_stages(state: State) -> State:
    """Before there were stages, a calibration's slopes were those of the local models."""
    return state | {"slopes": {"local": state["slopes"]}}


def summarize_local_stage() -> list[State]:
    """`stages_` of a model that had no others. Its held-out loss was not kept."""
    return [{"kind": "local", "weight": 1.0, "loss": np.nan}]


def _local_svc_from_1(state: State) -> State:
    local, n_blend = state["atlas"], Number(int, 1).read(state["best_params"]["n_blend"], {})
    return state | {
        "stages": Stages(local.layout, {"local": KernelModels(local, n_blend)}),
        "calibration": calibration_in_stages(state["calibration"]),
        "summaries": summarize_local_stage(),
        "copies": None,
        "background": None,
    }


def _rule_svc_from_1(state: State) -> State:
    """Every override was allowed, and all classes weighed the same."""
    fit = state["fit"]
    n_rows, n_classes = fit["evidence"]["corrections"].shape
    rules = fit["guide"] | {"never": np.zeros((n_classes, n_classes), np.bool_)}
    held_out = fit["evidence"] | {"forbidden": np.zeros((n_rows, n_classes), np.bool_)}
    added = {"class_weights": np.ones(n_classes), "report": {}, "group_name": ""}
    return state | {"fit": fit | {"guide": rules, "evidence": held_out} | added}


def _ripper_from_1(state: State) -> State:
    return state | {"class_weights": np.ones(state["counts"].shape[1])}


def _rule_svc_from_6(state: State) -> State:
    """There were no costs, and one curve gave every rule's error probability."""
    fit = state["fit"]
    correction = fit["correction"] | {"pricing": None}
    held_out = fit["evidence"] | {"savings": None}
    added = {"correction": correction, "evidence": held_out, "error_odds": None}
    return state | {"fit": fit | added, "fingerprint": None}


def _stages_from_6(state: State) -> State:
    """Each kind had a field, which was None if the stage had been dropped."""
    models = {"trees": state["trees"]} if state["trees"] else {}
    for kind, n_blend in ("kernel", 1), ("local", state["n_blend"]):
        if state[kind]:
            models[kind] = {"predictor": state[kind], "n_blend": n_blend}
    return state | {"models": models, "bounds": None}


def _threshold_from_6(state: State) -> State:
    return state | {"threshold": state["threshold"] | {"costs": None}}


def _schema_from_6(state: State) -> State:
    """No value was too far, no gap unusual, no rows counted. Two-digit years ended in 2069."""
    names, table = state["usual"]
    added = np.tile(np.hstack(UsualValues())[table.shape[1] :], (len(table), 1))
    dates = {name: [None, 2069] for name, kind, *_ in state["columns"] if kind == "date"}
    return state | {"usual": [names, np.hstack([table, added])], "dates": dates}


def _adding(**fields: Any) -> Callable[[State], State]:
    return lambda state: state | fields


#: For each released version, what takes each class's state to the next release's. Other classes
#: did not change.
_MIGRATIONS: dict[int, dict[str, Callable[[State], State]]] = {
    1: {
        "FaLKSVC": _falk_from_1,
        "KNNSVC": _adding(role_columns=[]),
        "LocalSVC": _local_svc_from_1,
        "RipperClassifier": _ripper_from_1,
        "RuleSVC": _rule_svc_from_1,
        # Each column keeps its kind, so text that is now read as dates or words stays categories.
        "Schema": _adding(conventions={}, usual=[[], np.zeros((0, 6))]),
        "StackedRuleSVC": _rule_svc_from_1,
        "TableEncoder": _adding(trends=[], cycles={}, texts={}),
    },
    6: {
        "Atlas": _adding(global_model=None),
        "CellPredictor": _adding(global_model=None),
        "ConformalIntervals": _adding(surroundings=Surroundings()._asdict(), spread=0.0),
        "FaLKSVC": _adding(fingerprint=None, vectors=None, was_sparse=False),
        "FaLKSVR": _adding(fingerprint=None, vectors=None, was_sparse=False),
        "KNNSVC": _adding(fingerprint=None),
        "KernelKNeighborsClassifier": _adding(fingerprint=None),
        "LocalSVC": _adding(fingerprint=None),
        "LocalSVR": _adding(loading=None, fingerprint=None),
        "RipperClassifier": _adding(fingerprint=None),
        "Schema": _schema_from_6,
        "Stages": _stages_from_6,
        "TableEncoder": _adding(drifts={}, codes=[], fingerprint=None),
        "FixedThresholdClassifier": _threshold_from_6,
        "RuleSVC": _rule_svc_from_6,
        "StackedRuleSVC": _rule_svc_from_6,
        "TunedThresholdClassifierCV": _threshold_from_6,
    },
}


def migrate(name: str, state: State, version: int) -> State:
    """`state` is that of the class `name`, in a file of this format version."""
    for source, by_class in _MIGRATIONS.items():
        if version <= source and name in by_class:
            state = by_class[name](state)
    return state

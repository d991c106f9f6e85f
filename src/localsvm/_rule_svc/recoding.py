"""Notices that y was recoded as 0 to n − 1, as some meta-estimators do, and the rules were not.

An estimator is not told of that. The call stack shows who fits it, and the labels whether that
changed their meaning; alone they cannot, since poor rules look much like recoded ones.
"""

import traceback
from typing import Any

import numpy as np
from numpy.typing import NDArray

from localsvm._messages import list_some
from localsvm._rule_svc.adapter import RuleAdapter
from localsvm._rules import RuleSet, rule_list
from localsvm._typing import Longs
from localsvm.errors import RuleError

# Other codes must be right more often by this many standard errors. Fewer would refuse poor rules.
_MIN_Z_SCORE = 3
_ADVICE = (
    "VotingClassifier, StackingClassifier and cross_val_predict recode y as 0, 1, … in sorted "
    "order. Inside those, the rules must name these codes."
)


def check_rule_classes(rules: RuleSet, classes: NDArray[Any]) -> None:
    """Raise `RuleError` if the rules name an unknown class."""
    try:
        rule_list(rules).class_indices(classes)
    except RuleError as error:
        if _may_be_recoded(classes):
            raise RuleError(f"{error} {_ADVICE}") from None
        raise


def refuse_recoded_labels(rules: RuleAdapter, rule_prediction: Longs, labels: Longs) -> None:
    """Raise `RuleError` if y may have been recoded, and the rules' classes seem not to be codes."""
    if not _may_be_recoded(rules.classes):
        return
    lacks_zero = 0 not in np.append(rules.written_classes, rule_prediction)
    if lacks_zero and not _is_clearly_better(rule_prediction, rule_prediction - 1, labels):
        raise RuleError(f"The rules never give the class 0, as if they counted from 1. {_ADVICE}")
    named, positions = np.unique(rule_prediction, return_inverse=True)
    counts = np.zeros((len(named), len(rules.classes)))
    np.add.at(counts, (positions, labels), 1)
    # By each class's own share, so that a rule for a rare class points to that class.
    meant = (counts / counts.sum(axis=0).clip(1)).argmax(axis=1)
    keeps_order = len(named) > 1 and (np.diff(meant) > 0).all()
    if keeps_order and _is_clearly_better(meant[positions], rule_prediction, labels):
        raise RuleError(
            f"The rules' classes {list_some(named)} seem to mean {list_some(meant)} in y, as they "
            f"would then be right far more often. {_ADVICE}"
        )


def _is_clearly_better(predicted: Longs, others: Longs, labels: Longs) -> bool:
    gains = (predicted == labels).astype(int) - (others == labels)
    return bool(gains.sum() > _MIN_Z_SCORE * np.sqrt(abs(gains).sum()))


def _may_be_recoded(classes: NDArray[Any]) -> bool:
    """Whether the classes are 0 to n − 1, and come from a caller that recodes them."""
    if classes.dtype.kind != "i" or not np.array_equal(classes, np.arange(len(classes))):
        return False
    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__", "").startswith("sklearn.ensemble."):
            return True
        if frame.f_code.co_name == "_fit_and_predict":  # That of `cross_val_predict`.
            return frame.f_locals.get("method") != "predict"
    return False

"""Notices that y was recoded as 0 to n − 1, as some meta-estimators do, and the rules were not.

An estimator is not told of that, so only the labels themselves can show it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from localsvm._messages import list_some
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
        if _are_codes(classes):
            raise RuleError(f"{error} {_ADVICE}") from None
        raise


def refuse_recoded_labels(rule_prediction: Longs, labels: Longs, classes: NDArray[Any]) -> None:
    """Raise `RuleError` if the rules' classes clearly mean other codes, in the same order.

    Rules that name only 1 and 2 of the classes 1, 2 and 3 would otherwise match the wrong ones.
    """
    named, positions = np.unique(rule_prediction, return_inverse=True)
    if not (_are_codes(classes) and 1 < len(named) < len(classes)):
        return
    counts = np.zeros((len(named), len(classes)))
    np.add.at(counts, (positions, labels), 1)
    # By each class's own share, so that a rule for a rare class points to that class.
    meant = (counts / counts.sum(axis=0)).argmax(axis=1)
    gains = (meant[positions] == labels).astype(int) - (rule_prediction == labels)
    if (np.diff(meant) > 0).all() and gains.sum() > _MIN_Z_SCORE * np.sqrt(abs(gains).sum()):
        raise RuleError(
            f"The rules' classes {list_some(named)} seem to mean {list_some(meant)} in y, as they "
            f"would then be right on {gains.sum():,} more of {len(labels):,} rows. {_ADVICE} If "
            "the rules are as you mean them, give y as text."
        )


def _are_codes(classes: NDArray[Any]) -> bool:
    return classes.dtype.kind == "i" and np.array_equal(classes, np.arange(len(classes)))

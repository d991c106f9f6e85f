"""The rows of the tables that `RuleSVC` returns. A list of them makes a pandas or Polars frame."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from localsvm._tuning import Reason


class _Decision(NamedTuple):
    prediction: Any
    rule: str
    rule_prediction: Any
    overruled: bool
    error_probability: float
    influential_rows: list[int]


class Explanation(_Decision):
    """How one row was decided.

    Attributes
    ----------
    prediction : label
        The final class.
    rule : str
        The rule that fired.
    rule_prediction : label
        That rule's class.
    overruled : bool
        Whether the two differ.
    error_probability : float
        The probability that the rule is wrong on this row.
    influential_rows : list of int
        The positions in the training table of the rows that speak most for the prediction,
        strongest first. It is empty where no support vector is near.
    reasons : list of Reason
        If it was overruled, up to five columns that moved the correction most, largest first; a
        positive `contribution` speaks for the override. An attribute, but no item of the tuple.
    """

    # Programs unpack the six items, and rely on their speed. Reasons cost a thousand predictions.
    _find_reasons: Callable[[], list[Reason]] = list

    @cached_property
    def reasons(self) -> list[Reason]:
        """Computed when they are first read."""
        return self._find_reasons()

    def __getstate__(self) -> dict[str, Any]:
        return {"reasons": self.reasons}


class TauPoint(NamedTuple):
    """What `with_tau(tau)` does on a table.

    Attributes
    ----------
    tau : float
        The limit.
    lambda_ : float
        The weight of the correction at that limit.
    overruled : float
        The share of the table's rows on which the rules are overruled.
    accuracy : float
        The share of its rows that are predicted right.
    """

    tau: float
    lambda_: float
    overruled: float
    accuracy: float


class RuleOverrides(NamedTuple):
    """How often one rule is overruled.

    Attributes
    ----------
    rule : str
        The rule's text.
    n_decided : int
        Rows for which it fires.
    n_right : int
        Those that it gets right alone.
    n_overruled : int
        Those on which the SVM overrules it.
    n_mended : int
        Overruled rows that became right.
    n_spoiled : int
        Overruled rows that it had right.
    """

    rule: str
    n_decided: int
    n_right: int
    n_overruled: int
    n_mended: int
    n_spoiled: int

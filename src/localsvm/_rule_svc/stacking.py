"""Rüping's two baselines: an ordinary SVM, combined with the rules by logistic regression."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from localsvm._core import Loss
from localsvm._rule_svc.rule_svc import RuleSVC
from localsvm._typing import Seed


class StackedRuleSVC(RuleSVC):
    """Decides by A·p + λ·B·f, where p is ±1 from the rules and f is an ordinary SVM's output.

    A > 0 and B come from a logistic regression on out-of-fold outputs, for each class. The
    attributes, the methods and the limit `tau` are those of `RuleSVC`. For two classes
    `correction` is B·f / A, and for more it is B·f.

    Parameters
    ----------
    rules : RuleSet, classifier, list of functions or None, default=None
        As in `RuleSVC`.
    reduced : bool, default=False
        Train the SVM only on the rows that the rules get wrong.
    tau, never, confidence, C, gamma : default=0.1, None, 0.95, "auto", "auto"
        As in `RuleSVC`.
    class_weight, costs, validation_fraction, rule_fraction : default=None, None, 0.25, 0
        As in `RuleSVC`.
    error_score : {"signed", "absolute"}, default="signed"
        What `error_probability` rests on: the SVM's objection, or the size of its output.
    preprocess, use_columns, n_jobs, verbose, random_state : default=True, None, -1, 0, None
        As in `RuleSVC`.
    """

    def __init__(
        self,
        rules: Any = None,
        *,
        reduced: bool = False,
        tau: float = 0.1,
        never: Sequence[tuple[Any, Any]] | None = None,
        confidence: float = 0.95,
        C: float | Literal["auto"] = "auto",
        gamma: float | Literal["auto"] = "auto",
        class_weight: Any = None,
        costs: Mapping[str, Any] | None = None,
        validation_fraction: float = 0.25,
        rule_fraction: float = 0.0,
        preprocess: bool = True,
        error_score: Literal["signed", "absolute"] = "signed",
        use_columns: Sequence[str] | None = None,
        n_jobs: int | None = -1,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        super().__init__(
            rules,
            tau=tau,
            never=never,
            confidence=confidence,
            C=C,
            gamma=gamma,
            class_weight=class_weight,
            costs=costs,
            validation_fraction=validation_fraction,
            rule_fraction=rule_fraction,
            preprocess=preprocess,
            error_score=error_score,
            use_columns=use_columns,
            n_jobs=n_jobs,
            verbose=verbose,
            random_state=random_state,
        )
        self.reduced = reduced

    def _loss(self) -> Loss:
        return "hinge_on_errors" if self.reduced else "hinge"

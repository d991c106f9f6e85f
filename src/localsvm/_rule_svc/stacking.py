"""Rüping's two baselines: an ordinary SVM, combined with the rules by logistic regression."""

from typing import Any, Literal

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from localsvm._engine import PackedModels, Rows, Runner, SampleLists, Samples, Settings, train_svms
from localsvm._rule_svc.correction_cv import Method
from localsvm._rule_svc.rule_svc import RuleSVC
from localsvm._typing import Floats, Ints, Longs

_LEAST_AUTHORITY = 1e-3
# Enough to keep the weights finite where the classes separate.
_RIDGE = 0.1


class StackedRuleSVC(RuleSVC):
    """Decides by A·p + λ·B·f, where p is ±1 from the rules and f is an ordinary SVM's output.

    A > 0 and B come from a logistic regression on out-of-fold outputs, for each class. The other
    arguments, the methods and the limit `tau` are those of `RuleSVC`. For two classes
    `correction` is B·f / A, and for more it is B·f.

    Parameters
    ----------
    reduced : bool, default=False
        Train the SVM only on the rows that the rules get wrong.
    """

    def __init__(
        self,
        rules: Any = None,
        *,
        reduced: bool = False,
        tau: float = 0.1,
        confidence: float = 0.95,
        C: float | Literal["auto"] = "auto",
        gamma: float | Literal["auto"] = "auto",
        validation_fraction: float = 0.25,
        rule_fraction: float = 0.0,
        preprocess: bool = True,
        error_score: Literal["signed", "absolute"] = "signed",
        n_jobs: int | None = -1,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        super().__init__(
            rules,
            tau=tau,
            confidence=confidence,
            C=C,
            gamma=gamma,
            validation_fraction=validation_fraction,
            rule_fraction=rule_fraction,
            preprocess=preprocess,
            error_score=error_score,
            n_jobs=n_jobs,
            verbose=verbose,
            random_state=random_state,
        )
        self.reduced = reduced

    def _method(self) -> Method:
        return Method(self._train, _weigh)

    def _train(
        self,
        rows: Rows,
        samples: Samples,
        claims: Ints,
        groups: SampleLists,
        settings: Settings,
        runner: Runner,
        label: str,
    ) -> tuple[PackedModels, Ints]:
        if self.reduced:
            groups = _only_errors(groups, samples.labels != claims)
        return train_svms(rows, samples, groups, settings, runner, label)


def _only_errors(groups: SampleLists, is_wrong: Any) -> SampleLists:
    is_kept, firsts = is_wrong[groups.members], groups.starts[:-1]
    # A group without errors keeps one row, which makes a constant model without support vectors.
    is_kept[firsts[~np.logical_or.reduceat(is_kept, firsts)]] = True
    return SampleLists(np.append(0, np.cumsum(is_kept))[groups.starts], groups.members[is_kept])


def _weigh(outputs: Floats, claims: Longs, labels: Longs) -> tuple[Floats, Floats]:
    weights = [
        _regress(np.where(claims == label, 1.0, -1.0), outputs[:, label], labels == label)
        for label in range(outputs.shape[1])
    ]
    authority, gains = np.array(weights).T.copy()
    return authority, gains


def _regress(answers: Floats, outputs: Floats, is_positive: Any) -> Floats:
    """A logistic regression without an intercept; scikit-learn's cannot bound a weight."""
    signed = np.column_stack([answers, outputs]) * np.where(is_positive, 1, -1)[:, None]

    def loss(weights: Floats) -> tuple[float, Floats]:
        margins = signed @ weights
        value = np.logaddexp(0, -margins).sum() + _RIDGE / 2 * weights @ weights
        return float(value), _RIDGE * weights - expit(-margins) @ signed

    bounds = [(_LEAST_AUTHORITY, None), (None, None)]
    return np.asarray(minimize(loss, [1.0, 0.0], jac=True, bounds=bounds).x)

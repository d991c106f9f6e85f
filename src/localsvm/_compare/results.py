"""What `compare` returns."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from localsvm._compare import summary as wording
from localsvm._compare.folds import Split
from localsvm._compare.scoring import METRICS, TIMES, find_metric
from localsvm._compare.significance import (
    PairedTest,
    SignedRankTest,
    paired_test,
    signed_rank_test,
)
from localsvm.errors import InputError

_Scores = dict[str, dict[str, NDArray[np.float64]]]


class Failure(NamedTuple):
    model: str
    fold: int
    message: str


class _Result(ABC):
    """Scores by model and metric, with one for each fold or data set."""

    scores: _Scores
    scoring: str
    _baseline: str | None

    @property
    def means(self) -> dict[str, dict[str, float]]:
        """By model and metric. NaN for a model that failed: its folds may be the easy ones."""
        failed = self._failed()
        return {
            name: {m: np.nan if name in failed else _average(m, v) for m, v in scores.items()}
            for name, scores in self.scores.items()
        }

    @property
    def best(self) -> str | None:
        """The model with the best mean `scoring`."""
        leader = self._ranked()[0]
        return None if np.isnan(self.means[leader][self.scoring]) else leader

    @property
    def baseline(self) -> str | None:
        """The model that the table tests the others against."""
        return self.best if self._baseline is None else self._baseline

    @abstractmethod
    def test(
        self, first: str, second: str, scoring: str | None = None
    ) -> PairedTest | SignedRankTest: ...

    def to_json(self) -> str:
        """Every score, and the test of every pair of models. What was not measured is null."""
        text = json.dumps(self._summary(), default=np.ndarray.tolist)
        return json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2)

    def __repr__(self) -> str:
        return wording.as_text(self._sheet())

    @abstractmethod
    def _sheet(self) -> wording.Sheet: ...

    @abstractmethod
    def _failed(self) -> set[str]: ...

    def _ranked(self) -> list[str]:
        means, sign = self.means, METRICS[self.scoring].sign
        merit = {name: round(sign * means[name][self.scoring], 12) for name in means}
        return sorted(merit, key=lambda name: np.inf if np.isnan(merit[name]) else -merit[name])

    def _pair(self, first: str, second: str, scoring: str | None) -> Iterator[NDArray[np.float64]]:
        scoring = self.scoring if scoring is None else scoring
        find_metric(scoring)
        for name in first, second:
            if name not in self.scores:
                raise InputError(f"{name!r} is not one of {', '.join(self.scores)}.")
            yield self.scores[name][scoring] + (np.nan if name in self._failed() else 0)

    def _summary(self) -> dict[str, Any]:
        tests = [
            {"first": first, "second": second} | self.test(first, second)._asdict()
            for first, second in combinations(self._ranked(), 2)
        ]
        names = {"scoring": self.scoring, "best": self.best, "baseline": self.baseline}
        return names | {"means": self.means, "tests": tests, "scores": self.scores}


def _average(metric: str, values: NDArray[np.float64]) -> float:
    # A fold of one class has no AUC, for any model. A first fit's time includes compiling.
    known = values[~np.isnan(values)]
    return float((np.median if metric in TIMES else np.mean)(known)) if len(known) else np.nan


@dataclass(repr=False, eq=False)
class Comparison(_Result):
    """Several models on the same folds of one data set.

    Attributes
    ----------
    scores : dict
        `scores[model][metric]` has one number for each fold. The metrics are `accuracy`,
        `balanced_accuracy`, `auc`, `brier`, `fit_seconds` and `predict_seconds`.
    failures : list of (model, fold, message)
    folds : list of (training positions, test positions)
    """

    scores: _Scores
    failures: list[Failure]
    folds: list[Split]
    scoring: str
    _baseline: str | None
    _n_rows: int
    _fold_kind: str
    _encoded: list[str]

    def test(self, first: str, second: str, scoring: str | None = None) -> PairedTest:
        """The paired t-tests of `first`'s score minus `second`'s."""
        n_train, n_test = np.sum([(len(train), len(test)) for train, test in self.folds], axis=0)
        scores, others = self._pair(first, second, scoring)
        return paired_test(scores, others, n_test / n_train)

    def _failed(self) -> set[str]:
        return {failure.model for failure in self.failures}

    def _sheet(self) -> wording.Sheet:
        return wording.describe_comparison(self)

    def _summary(self) -> dict[str, Any]:
        setup = {"n_rows": self._n_rows, "n_folds": len(self.folds), "folds": self._fold_kind}
        failures = [failure._asdict() for failure in self.failures]
        return setup | {"preprocessed": self._encoded, "failures": failures} | super()._summary()


class Survey(_Result):
    """Several models on several data sets.

    Attributes
    ----------
    comparisons : dict
        Each data set's `Comparison`, by name.
    scores : dict
        `scores[model][metric]` has one mean for each data set.
    """

    def __init__(
        self, comparisons: dict[str, Comparison], scoring: str, baseline: str | None
    ) -> None:
        self.comparisons, self.scoring, self._baseline = comparisons, scoring, baseline
        means = [comparison.means for comparison in comparisons.values()]
        self.scores = {
            name: {metric: np.array([each[name][metric] for each in means]) for metric in metrics}
            for name, metrics in means[0].items()
        }

    def test(self, first: str, second: str, scoring: str | None = None) -> SignedRankTest:
        """Wilcoxon's signed-rank test of `first`'s mean scores minus `second`'s."""
        return signed_rank_test(*self._pair(first, second, scoring))

    def _failed(self) -> set[str]:
        return {name for comparison in self.comparisons.values() for name in comparison._failed()}

    def _sheet(self) -> wording.Sheet:
        return wording.describe_survey(self)

    def _summary(self) -> dict[str, Any]:
        parts = {name: comparison._summary() for name, comparison in self.comparisons.items()}
        return super()._summary() | {"comparisons": parts}

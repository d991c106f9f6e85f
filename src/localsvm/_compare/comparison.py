"""What `compare` returns."""

import json
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from localsvm._compare.folds import Split
from localsvm._compare.problems import METRICS, TIMES, problem_of
from localsvm._compare.significance import (
    PairedTest,
    SignedRankTest,
    adjust_for_pairs,
    paired_test,
    signed_rank_test,
)
from localsvm._compare.summary import (
    Ranking,
    TextSummary,
    as_text,
    join_names,
    summarize_data_sets,
    summarize_folds,
)
from localsvm._messages import plural
from localsvm.errors import InputError

_MAX_MESSAGE_LENGTH = 300

_Scores = dict[str, dict[str, NDArray[np.float64]]]


class Failure(NamedTuple):
    """An exception that a model raised on one fold.

    Attributes
    ----------
    model : str
        The model's name.
    fold : int
        The fold's position in `Comparison.folds`.
    message : str
        The exception's class and text, on one line.
    """

    model: str
    fold: int
    message: str


class _Result(ABC):
    """What `Comparison` and `Survey` share: means, ranking and output, all from `scores`."""

    scores: _Scores
    scoring: str
    _baseline: str | None

    @property
    def means(self) -> dict[str, dict[str, float]]:
        """The mean scores; for times, the medians.

        Returns
        -------
        dict
            `means[model][metric]` is a float. All are NaN for a model that failed on any fold,
            because the folds that it completed may be the easy ones.
        """
        failed = self._failed()
        return {
            name: {m: np.nan if name in failed else _average(m, v) for m, v in scores.items()}
            for name, scores in self.scores.items()
        }

    @property
    def best(self) -> str | None:
        """The model with the best mean `scoring`.

        Returns
        -------
        str or None
            Its name, or None if no model has that score.
        """
        first = self._ranked()[0]
        return None if np.isnan(self.means[first][self.scoring]) else first

    @property
    def baseline(self) -> str | None:
        """The model that the others are tested against.

        Returns
        -------
        str or None
            The `baseline` that `compare` was given, or else `best`.
        """
        return self.best if self._baseline is None else self._baseline

    @abstractmethod
    def test(
        self, first: str, second: str, scoring: str | None = None
    ) -> PairedTest | SignedRankTest: ...

    def to_json(self) -> str:
        """Serialize every score, and the test of every pair of models.

        Returns
        -------
        str
            A JSON object with `scoring`, `best`, `baseline`, `means`, `scores` and `tests`, and
            null for NaN. One data set adds `n_rows`, `n_folds`, `folds` (their kind),
            `preprocessed` and `failures`; several add `comparisons`.
        """
        # The first pass converts arrays, and reading it back turns NaN, invalid in JSON, into null.
        text = json.dumps(self._as_dict(), default=np.ndarray.tolist)
        return json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2)

    def __repr__(self) -> str:
        return as_text(self._summarize())

    @abstractmethod
    def _summarize(self) -> TextSummary: ...

    @abstractmethod
    def _failed(self) -> set[str]:
        """Return the names of the models that raised an exception on any fold."""

    def _ranked(self) -> list[str]:
        """Return the models' names, best first, and those without a score last."""
        means, sign = self.means, METRICS[self.scoring].sign
        # Rounded, so that floating-point error does not reorder models that tie.
        signed = {name: float(f"{sign * means[name][self.scoring]:.12g}") for name in means}
        return sorted(signed, key=lambda name: np.inf if np.isnan(signed[name]) else -signed[name])

    def _ranking(self) -> Ranking:
        means = self.means
        ranked = {name: means[name] for name in self._ranked()}
        against_baseline = {
            first if second == self.baseline else second: test["p_adjusted"]
            for (first, second), test in self._test_pairs().items()
            if self.baseline in (first, second)
        }
        return Ranking(self.scoring, ranked, self.best, self.baseline, against_baseline)

    def _test_pairs(self) -> dict[tuple[str, str], dict[str, Any]]:
        """Each pair's test, with `p_adjusted`: the best of many models is partly lucky."""
        tests = {pair: self.test(*pair) for pair in combinations(self._ranked(), 2)}
        p_values = [
            test.p_corrected if isinstance(test, PairedTest) else test.p_wilcoxon
            for test in tests.values()
        ]
        return {
            pair: tests[pair]._asdict() | {"p_adjusted": float(p)}
            for pair, p in zip(tests, adjust_for_pairs(p_values), strict=True)
        }

    def _paired_scores(
        self, first: str, second: str, scoring: str | None
    ) -> Iterator[NDArray[np.float64]]:
        """Yield each of the two models' scores, all NaN for a model that failed."""
        scoring = self.scoring if scoring is None else scoring
        problem_of(self.scoring).check_scoring(scoring)
        for name in first, second:
            if name not in self.scores:
                raise InputError(f"{name!r} is not one of {', '.join(self.scores)}.")
            yield self.scores[name][scoring] + (np.nan if name in self._failed() else 0)

    def _as_dict(self) -> dict[str, Any]:
        tests = [
            {"first": first, "second": second} | test
            for (first, second), test in self._test_pairs().items()
        ]
        names = {"scoring": self.scoring, "best": self.best, "baseline": self.baseline}
        return names | {"means": self.means, "tests": tests, "scores": self.scores}


def _average(metric: str, values: NDArray[np.float64]) -> float:
    # A fold that tests on one class has no AUC for any model, so skipping it favours none.
    known = values[~np.isnan(values)]
    # Times take the median, because the first fit's time includes compilation.
    return float((np.median if metric in TIMES else np.mean)(known)) if len(known) else np.nan


@dataclass(repr=False, eq=False)
class Comparison(_Result):
    """What `compare` returns for one data set. Print it for a table.

    Attributes
    ----------
    scores : dict
        `scores[model][metric]` has shape (n_folds,), with NaN for what was not measured. The
        metrics are `accuracy`, `balanced_accuracy`, `auc`, `average_precision`, `log_loss` and
        `brier`, or for regressors `rmse`, `mae` and `r2`; and `fit_seconds` and `predict_seconds`.
    scoring : str
        The metric that ranks the models and is tested.
    means : dict
        `means[model][metric]` is the mean of those scores; for times, their median.
    best : str or None
        The model with the best mean `scoring`.
    baseline : str or None
        The model that the others are tested against.
    failures : list of Failure
        The `model`, `fold` and `message` of each exception that a model raised.
    folds : list of (ndarray, ndarray)
        The positions of each fold's training rows and test rows.
    """

    scores: _Scores
    failures: list[Failure]
    folds: list[Split]
    scoring: str
    _baseline: str | None
    _n_rows: int
    _fold_kind: str
    #: The models for which each fold encoded the table.
    _encoded: list[str]

    def test(self, first: str, second: str, scoring: str | None = None) -> PairedTest:
        """Test `first`'s score minus `second`'s over the folds, by paired t-tests.

        Parameters
        ----------
        first, second : str
            The names of two models.
        scoring : str, optional
            The score to test; by default, the one that ranks the models.

        Returns
        -------
        PairedTest
            The mean `difference`, its 95% interval from `low` to `high`, `p_plain` and
            `p_corrected`. Rely on the last, which allows for folds sharing training rows.
        """
        n_train, n_test = np.sum([(len(train), len(test)) for train, test in self.folds], axis=0)
        scores, others = self._paired_scores(first, second, scoring)
        counts_rows = METRICS[scoring or self.scoring].is_percent
        n_tested = n_test / len(self.folds)
        return paired_test(scores, others, n_test / n_train, n_tested, counts_rows=counts_rows)

    def _failed(self) -> set[str]:
        return {failure.model for failure in self.failures}

    def _summarize(self) -> TextSummary:
        folds = plural(len(self.folds), f"{self._fold_kind} fold")
        folds += f" of {plural(self._n_rows, 'row')}"
        notes = list(self._describe_failures())
        if self._encoded:
            notes.append(f"Each fold encoded and scaled the table for {join_names(self._encoded)}.")
        return summarize_folds(self._ranking(), baseline_tests(self), folds, notes)

    def _describe_failures(self) -> Iterator[str]:
        for name in self.scores:
            if messages := [failure.message for failure in self.failures if failure.model == name]:
                reason = textwrap.shorten(messages[0], _MAX_MESSAGE_LENGTH)
                folds = plural(len(self.folds), "fold")
                yield f"{name} failed on {len(messages):,} of {folds}. {reason}"

    def _as_dict(self) -> dict[str, Any]:
        setup = {"n_rows": self._n_rows, "n_folds": len(self.folds), "folds": self._fold_kind}
        failures = [failure._asdict() for failure in self.failures]
        return setup | {"preprocessed": self._encoded, "failures": failures} | super()._as_dict()


class Survey(_Result):
    """What `compare` returns for several data sets. Print it for a table.

    Attributes
    ----------
    comparisons : dict
        Each data set's `Comparison`, by name.
    scores : dict
        `scores[model][metric]` has shape (n_data_sets,), and holds each data set's mean.
    scoring : str
        The metric that ranks the models and is tested.
    means : dict
        `means[model][metric]` is the mean of those scores; for times, their median.
    best : str or None
        The model with the best mean `scoring`.
    baseline : str or None
        The model that the others are tested against.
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
        """Test `first`'s score minus `second`'s over the data sets, by Wilcoxon's test.

        Parameters
        ----------
        first, second : str
            The names of two models.
        scoring : str, optional
            The score to test; by default, the one that ranks the models.

        Returns
        -------
        SignedRankTest
            The mean `difference`, the counts of data sets `n_higher`, `n_equal` and `n_lower`,
            and `p_wilcoxon`.
        """
        return signed_rank_test(*self._paired_scores(first, second, scoring))

    def _failed(self) -> set[str]:
        return {name for comparison in self.comparisons.values() for name in comparison._failed()}

    def _summarize(self) -> TextSummary:
        means = {name: comparison.means for name, comparison in self.comparisons.items()}
        notes = [
            f"On {name}, {failure}"
            for name, comparison in self.comparisons.items()
            for failure in comparison._describe_failures()
        ]
        return summarize_data_sets(self._ranking(), baseline_tests(self), means, notes)

    def _as_dict(self) -> dict[str, Any]:
        parts = {name: comparison._as_dict() for name, comparison in self.comparisons.items()}
        return super()._as_dict() | {"comparisons": parts}


def summarize(result: Comparison | Survey) -> TextSummary:
    """Return the tables and sentences that printing `result` shows."""
    return result._summarize()


def baseline_tests(result: Comparison | Survey) -> dict[str, Any]:
    """Return, best model first, each model's `test` against the baseline, if both have a score."""
    means, baseline = result.means, result.baseline
    scored = [name for name in result._ranked() if not np.isnan(means[name][result.scoring])]
    if baseline is None or baseline not in scored:
        return {}
    return {name: result.test(name, baseline) for name in scored if name != baseline}

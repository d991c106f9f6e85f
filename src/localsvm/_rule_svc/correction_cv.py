"""The rows that a correction learns from, and trial fits that hold some of them out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from localsvm._core import Dataset, Layout
from localsvm._engine import (
    RBF,
    Index,
    Kernel,
    PackedModels,
    Rows,
    Runner,
    SampleLists,
    Samples,
    Scheme,
    Settings,
    build_index,
    find_neighbors,
    score_models,
    select_rows,
)
from localsvm._rule_svc.scores import CorrectedScores
from localsvm._typing import Floats, Ints, Longs

#: Above this many distinct rows, the correction is solved on a cover of neighbourhoods.
MOST_GLOBAL_ROWS = 8000
NEIGHBORHOOD_SIZES = (500, 2000)

_TOL = 1e-3
_N_CENTERS = 48
_N_INNER = 250
_MOST_SCORED = 4000


class Method(NamedTuple):
    """What tells the Local Model SVM and stacking apart."""

    #: Has the signature of `train_corrections`.
    train: Callable[
        [Rows, Samples, Ints, SampleLists, Settings, Runner, str], tuple[PackedModels, Ints]
    ]
    #: From held-out outputs, claims and labels, each class's weights for the rules and the SVM.
    weigh: Callable[[Floats, Longs, Longs], tuple[Floats, Floats]] | None = None


class Choice(NamedTuple):
    C: float
    kernel: Kernel
    n_neighbors: int


class Trial(NamedTuple):
    """Held-out rows of the study, how they fared, and the SVM's weight for each class."""

    rows: Longs
    contest: CorrectedScores
    gains: Floats


class _Plan(NamedTuple):
    """For each trial model, its distinct rows, nearest first, and the rows that it holds out."""

    neighborhoods: Ints
    held: list[Longs]


@dataclass(frozen=True)
class CorrectionCV:
    method: Method
    #: Copies of a row are merged where both their label and the rules' claim agree.
    data: Dataset
    n_classes: int
    fired: Longs
    claims: Longs
    labels: Longs
    seed: int
    runner: Runner

    @classmethod
    def prepare(
        cls,
        method: Method,
        matrix: Any,
        answers: tuple[Longs, Longs],
        labels: Longs,
        n_classes: int,
        seed: int,
        runner: Runner,
    ) -> Self:
        layout, every = Layout.plan(matrix), np.arange(len(labels))
        pairs, codes = np.unique(labels * n_classes + answers[1], return_inverse=True)
        samples = Samples(every.astype(np.int32), codes.astype(np.int32), np.ones(len(labels)))
        rows = layout.arrange(matrix, runner)
        data = Dataset(pairs, layout, rows, samples, samples.weights, every, every)
        return cls(method, data.merge_duplicates(runner), n_classes, *answers, labels, seed, runner)

    @property
    def is_local(self) -> bool:
        return self.data.n_rows > MOST_GLOBAL_ROWS

    @cached_property
    def index(self) -> Index:
        return build_index(self.data.rows, Kernel(RBF), self.runner)

    @property
    def scheme(self) -> Scheme:
        return Scheme(self.n_classes, one_vs_rest=self.n_classes > 2, votes=False)

    def train(
        self, samples: Samples, groups: SampleLists, choice: Choice, label: str = ""
    ) -> tuple[PackedModels, Ints]:
        """`samples` are labelled as in `data`, by a pair of label and claim."""
        pairs = np.divmod(self.data.classes.astype(np.int32), np.int32(self.n_classes))
        labels, claims = (part[samples.labels] for part in pairs)
        settings = Settings(choice.kernel, self.scheme, float(choice.C), _TOL)
        samples = samples._replace(labels=labels)
        return self.method.train(
            self.data.rows, samples, claims, groups, settings, self.runner, label
        )

    def try_out(self, choice: Choice) -> Trial:
        """Score rows by models that did not train on them. Every choice meets the same rows."""
        data, (neighborhoods, held) = self.data, self._plan
        groups = data.groups(neighborhoods[:, : choice.n_neighbors])
        parts = []
        for members, rows in zip(np.split(groups.members, groups.starts[1:-1]), held, strict=True):
            gone = np.sort(data.sample_of[rows])
            n_gone = np.searchsorted(gone, members, "right") - np.searchsorted(gone, members)
            weights = data.samples.weights[members] - n_gone
            parts.append((members[weights > 0], weights[weights > 0]))
        members, weights = map(np.concatenate, zip(*parts, strict=True))
        samples = Samples(data.samples.rows[members], data.samples.labels[members], weights)
        starts = np.cumsum([0, *(len(kept) for kept, _ in parts)])
        bank, _ = self.train(
            samples, SampleLists(starts, np.arange(starts[-1], dtype=np.int32)), choice
        )

        rows = np.concatenate(held)
        models = np.repeat(np.arange(len(held)), [len(some) for some in held])[:, None]
        queries = select_rows(data.rows, data.samples.rows[data.sample_of[rows]])
        outputs = score_models(
            bank, data.rows, choice.kernel, self.scheme, queries, models, self.runner
        )
        authority = gains = np.ones(self.n_classes)
        if self.method.weigh:
            authority, gains = self.method.weigh(outputs, self.claims[rows], self.labels[rows])
        contest = CorrectedScores(self.fired[rows], self.claims[rows], gains * outputs, authority)
        return Trial(rows, contest, gains)

    @cached_property
    def _plan(self) -> _Plan:
        data, n, random = self.data, len(self.labels), np.random.default_rng(self.seed)
        if not self.is_local:
            n_folds = min(n, 4 if data.n_rows > 1000 else 6)
            order = random.permutation(n)
            everything = np.tile(np.arange(data.n_rows, dtype=np.int32), (n_folds, 1))
            return _Plan(everything, [order[f::n_folds][:_MOST_SCORED] for f in range(n_folds)])
        places = data.samples.rows[data.sample_of]
        centers = places[random.integers(n, size=_N_CENTERS)]
        _, near = find_neighbors(
            self.index, data.rows, max(NEIGHBORHOOD_SIZES), self.runner, centers
        )
        # Only inner rows are scored, as only they would be routed to such a model.
        inner = (np.flatnonzero(np.isin(places, rows[:_N_INNER], kind="table")) for rows in near)
        return _Plan(near, [random.permutation(rows)[: _N_INNER // 3] for rows in inner])

"""A fitted correction: from a raw table to one output for each class."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils import gen_batches

from localsvm._core import LocalPredictor, read_floats, read_indices, require
from localsvm._engine import REST, Rows, Runner, cover_with_neighborhoods, select_rows, sparse_part
from localsvm._rule_svc.correction_cv import Choice, CorrectionCV
from localsvm._tuning import Embedding
from localsvm._typing import Floats, Longs

_COVERAGE = 0.5
_CELLS_PER_BATCH = 1 << 21
# A row that moves the correction by less than this explains nothing.
_LEAST_INFLUENCE = 1e-6


class Correction(NamedTuple):
    embedding: Embedding
    atlas: LocalPredictor
    #: For each entry of the bank's support, a row of the user's training table.
    sources: Longs
    #: For each class, the weight of the rules' ±1 and of the SVM's output.
    authority: Floats
    gains: Floats

    @classmethod
    def read(cls, state: dict[str, Any], n_classes: int) -> "Correction":
        embedding, atlas = Embedding.read(state["embedding"]), state["atlas"]
        require(isinstance(atlas, LocalPredictor), "parts")
        atlas.check_fits(len(embedding.encoder.sources_), n_classes)
        sources = read_indices(state["sources"], 2**62, len(atlas.bank.support), dtype=np.int64)
        authority, gains = (read_floats(state[name], n_classes) for name in ("authority", "gains"))
        require(authority.min() > 0, "weights")
        return cls(embedding, atlas, sources, authority, gains)

    def saved(self) -> dict[str, Any]:
        return self._asdict() | {"embedding": self.embedding._asdict()}

    def outputs(self, X: Any, runner: Runner) -> Floats:
        parts = [self.atlas.score(queries, 1, runner) for queries in self._batches(X, runner)]
        return np.asarray(self.gains * np.concatenate(parts))

    def influential_rows(
        self, X: Any, winners: Longs, rivals: Longs, count: int, runner: Runner
    ) -> Longs:
        """The training rows that speak most for each winner against its rival; -1 pads."""
        found, done = np.full((len(winners), count), -1), 0
        for queries in self._batches(X, runner):
            models = self.atlas.route(queries, 1, runner)[:, 0]
            order = np.argsort(models, kind="stable")
            for same in np.split(order, np.flatnonzero(np.diff(models[order])) + 1):
                model = models[same[0]]
                entries, terms = self._terms(model)
                support = select_rows(self.atlas.rows, self.atlas.bank.support[entries])
                for batch in gen_batches(len(same), _CELLS_PER_BATCH // (len(entries) + 1) + 1):
                    at = done + same[batch]
                    apart = _squared_distances(select_rows(queries, same[batch]), support)
                    pulls = terms[winners[at]] - terms[rivals[at]]
                    pulls *= np.exp(-self.atlas.bank.gammas[model] * apart)
                    for rank in range(min(count, len(entries))):
                        cells = np.arange(len(at)), pulls.argmax(axis=1)
                        rows = self.sources[entries[cells[1]]]
                        found[at, rank] = np.where(pulls[cells] > _LEAST_INFLUENCE, rows, -1)
                        pulls[cells] = 0
            done += len(models)
        return found

    def _batches(self, X: Any, runner: Runner) -> Iterator[Rows]:
        for matrix in self.embedding.transform_in_parts(X):
            yield from self.atlas.layout.batches(matrix, len(self.gains) + 2, runner)

    def _terms(self, model: int) -> tuple[Longs, Floats]:
        """A model's entries in the bank's support, and their coefficient for each class."""
        bank = self.atlas.bank
        entries = np.arange(*bank.support_starts[model : model + 2])
        terms = np.zeros((len(self.gains), len(entries)))
        for machine in range(*bank.machine_starts[model : model + 2]):
            span = slice(*bank.term_starts[machine : machine + 2])
            positive, negative = bank.sides[machine]
            terms[positive, bank.places[span]] = bank.coefficients[span]
            if negative != REST:
                terms[negative] = -terms[positive]
        return entries, self.gains[:, None] * terms


def train_atlas(study: CorrectionCV, choice: Choice) -> tuple[LocalPredictor, Longs, Longs]:
    """Also the study's row behind each entry of the bank's support, and all copies of those."""
    data, runner = study.data, study.runner
    cover = cover_with_neighborhoods(study.index, choice.n_neighbors, _COVERAGE, runner)
    bank, support = study.train(data.samples, data.groups(cover.neighborhoods), choice, "Training")
    parts = (data.layout, data.rows, choice.kernel, study.scheme, bank)
    if study.is_local:
        atlas = LocalPredictor(*parts, cover.owners, study.index)
    else:
        atlas = LocalPredictor.by_centers(*parts, cover, runner)
    _, first_copies = np.unique(data.sample_of, return_index=True)
    return atlas, first_copies[support], data.originals_of(support)


def _squared_distances(a: Rows, b: Rows) -> Floats:
    apart = cdist(a.dense, b.dense, "sqeuclidean")
    if a.n_sparse and apart.size:
        apart += euclidean_distances(sparse_part(a), sparse_part(b), squared=True)
    return np.asarray(apart)

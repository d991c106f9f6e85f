"""The whole search, on a random sample of a table: the metric first, and then each stage."""

from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import sparse

from localsvm._core import Splitter, StageKind, Targets, count_trees
from localsvm._engine import Runner
from localsvm._table import TableEncoder, take_rows
from localsvm._tuning.column_weights import source_spreads
from localsvm._tuning.embedding import Embedding
from localsvm._tuning.fold_trees import FIRST_TREES, MAX_TREES, FoldTrees, beside_trees
from localsvm._tuning.metric_search import (
    MIN_METRIC_ROWS,
    list_encodings,
    next_weights,
    search_metric,
)
from localsvm._tuning.settings import (
    GLOBAL_PARAMS,
    MAX_GLOBAL_CLASSES,
    RIDGE_PARAMS,
    Request,
    Settings,
)
from localsvm._tuning.stage_search import StageSearch
from localsvm._tuning.validation import StageResult, Trial, Validation
from localsvm._typing import Floats
from localsvm.errors import InputError

#: The sample is this share of the rows, within these bounds. Of a wide table it has only this many
#: cells, but still the fewest rows.
_SAMPLE_SHARE, _SAMPLE_ROWS = 0.05, (9000, 30_000)
_SAMPLE_CELLS, _FEWEST_ROWS = 4_000_000, 4000
#: Outside the sample, this share of the rows is held out to weigh the stages, within these bounds.
_UNSEEN_SHARE, _UNSEEN_ROWS = 0.15, (3000, 6000)
#: If this share is enough for that, it stays out of training, and nothing is fitted twice.
UNUSED_SHARE = 0.05
#: More are held out, up to this share, until so many are not of the commonest class.
_MAX_UNSEEN_SHARE, _RARE_ROWS = 0.25, 100
#: Folds of the sample are run until this many rows have been held out.
_ENOUGH_TEST_ROWS = 1500
#: A fold holds out a fifth of the rows. Between these sizes it holds out up to a third, which gives
#: enough rows in fewer folds.
_N_FOLDS = ([1000, 1001, 4500, 7500], [5, 3, 3, 5])

#: More trees are grown if the first ones' loss is within this factor of the other stages', or if
#: they lower that by this share.
_CLOSE_LOSS, _CLEAR_GAIN = 1.45, 0.03
#: The most columns times trees in a round. With more, trees take many times as long as the rest.
_MAX_ROUND_COLUMNS = 1000
#: With fewer rounds or a higher C, the idle columns of a noisy table still look important.
_IMPORTANCE_ROUNDS, _IMPORTANCE_C = 2, 0.3


class SampleSearch:
    """`n_rows` is the length of the table, of which `X` may be only a part."""

    def __init__(
        self,
        X: Any,
        targets: Targets,
        request: Request,
        rng: np.random.RandomState,
        runner: Runner,
        n_rows: int,
    ) -> None:
        self._request, self._runner, self._n_rows = request, runner, n_rows
        self._fit_encoder = cache(lambda scaling: TableEncoder(scaling).fit(X, targets.labels))
        encoder, n = self._fit_encoder(request.given_scaling()), len(targets.labels)
        width = X.nnz / n if sparse.issparse(X) else len(encoder.sources_)
        n_sampled = np.clip(_SAMPLE_SHARE * n_rows, *_SAMPLE_ROWS)
        n_sampled = int(np.clip(_SAMPLE_CELLS / max(width, 1), _FEWEST_ROWS, n_sampled))
        share = UNUSED_SHARE if UNUSED_SHARE * n_rows >= _UNSEEN_ROWS[0] else _UNSEEN_SHARE
        n_unseen = int(np.clip(share * n_rows, *_UNSEEN_ROWS))
        sampled, rest = targets.split(rng).cut(n_sampled if n >= n_sampled + n_unseen else n)
        rare_share = 1 - np.bincount(targets.labels).max() / n
        n_unseen = max(n_unseen, int(min(_RARE_ROWS / rare_share, _MAX_UNSEEN_SHARE * n)))
        #: Rows that the search never sees, in random order. None if the sample is the whole table.
        self.unseen = rest[:n_unseen]
        self.seed = rng.randint(2**30)
        n_folds = int(np.interp(len(sampled), *_N_FOLDS))
        folds = Splitter(np.arange(len(sampled))).folds(n_folds, _ENOUGH_TEST_ROWS)
        self.validation = Validation(take_rows(X, sampled), targets.take(sampled), folds, runner)
        self._first = self.validation.encode(encoder)

    def choose_metric(self) -> Trial:
        """The best trial of least-squares local models."""
        validation, first = self.validation, self._first
        if not self._request.learns_metric:
            return validation.combine(first, {"local": validation.fit_local(first, RIDGE_PARAMS)})
        encodings = [first]
        if self._request.given is None:
            encodings = list_encodings(validation, first, self._fit_encoder)
        tree_weights = self._trees.column_weights() if self._trees else None
        is_thorough = self._n_rows > 2 * len(validation.targets.labels)
        return search_metric(validation, encodings, tree_weights, is_thorough=is_thorough)

    def choose_stages(self) -> tuple[Settings, Trial]:
        """The settings of all stages that may help, and their trial."""
        validation, stages = self.validation, dict[StageKind, StageResult]()
        with self._runner.progress("Tuning", 4) as advance:
            start = self.choose_metric()
            search = StageSearch(validation, self._request, start, self._n_rows)
            advance(1)
            if "kernel" in self._request.allowed:
                stages["kernel"] = search.tune_kernel_model()
            advance(1)
            trees = self._promising_trees(start, stages)
            # Of a larger table, the trees are grown in full only once, on all rows.
            n_trees = FIRST_TREES if len(self.unseen) else MAX_TREES
            grown, stages["local"] = beside_trees(
                trees,
                lambda: trees.grow(n_trees) if trees else None,
                lambda: search.tune_local_models(stages.get("kernel")),
                self._runner,
            )
            advance(2)
        trial = validation.combine(start.features, stages | ({"trees": grown} if grown else {}))
        kernel = stages["kernel"].settings if "kernel" in stages else GLOBAL_PARAMS
        return Settings(tuple(trial.stages), stages["local"].settings, kernel), trial

    def given_stages(self) -> tuple[Settings, Embedding]:
        """Those of the request, or the defaults."""
        request, encoder = self._request, self._first.encoder
        settings = request.given_settings(self.validation.n_classes)
        if "trees" in settings.stages and not self._allows_trees():
            settings = settings.keep(kind for kind in settings.stages if kind != "trees")
        kernels = (settings.local.kernel, settings.kernel.kernel)
        if encoder.schema_.sparse and "laplace_l1" in kernels:
            raise InputError("The settings name the L1 kernel, which takes no sparse matrix.")
        embedding = request.given_embedding(encoder) or self.choose_metric().features.embedding()
        return settings, embedding

    def importances(self, embedding: Embedding, tree_share: float) -> Floats:
        """For each compact input, its share in the metric and, by `tree_share`, in the trees' gain.

        Without a learned metric, all used columns count alike.
        """
        validation, columns = self.validation, embedding.encoder.compact_columns()
        importances = np.zeros(len(columns.inputs))
        importances[columns.sources] = 1
        if columns.stand_in is not None:
            importances[columns.stand_in] = 0
        if not self._request.learns_metric:
            return _shares(importances)
        # Further rounds tell which columns matter, even where equal weights did best.
        features = validation.embed(embedding)
        for _ in range(_IMPORTANCE_ROUNDS):
            result = validation.try_quickly(features, GLOBAL_PARAMS, _IMPORTANCE_C).stages["local"]
            features = features.with_weights(next_weights(validation, features, result))
        weights = features.embedding().weights
        if (spreads := weights * source_spreads(features.matrices[0], columns)).any():
            importances[: len(spreads)] = spreads
        gains = self._trees.gains() if tree_share and self._trees else importances
        # A column that no tree split on keeps a trace, since zero means that it was left out.
        return _shares(
            max(1 - tree_share, 1e-3) * _shares(importances) + tree_share * _shares(gains)
        )

    def _allows_trees(self) -> bool:
        """Whether trees suit the table, or the user wants them anyway."""
        validation = self.validation
        width = min(len(np.unique(each.column_groups)) for each, _ in validation.load(self._first))
        if "trees" not in self._request.required:
            return (
                validation.n_training >= MIN_METRIC_ROWS
                and validation.n_classes <= MAX_GLOBAL_CLASSES
                and 0 < width * count_trees(validation.n_classes) <= _MAX_ROUND_COLUMNS
            )
        if not width:
            raise InputError(
                "Trees need columns that are filled in at least one row of eight, and this sparse "
                "matrix has none. Use global_model='auto' or 'kernel'."
            )
        return True

    @cached_property
    def _trees(self) -> FoldTrees | None:
        if not self._allows_trees():
            return None
        trees = FoldTrees(self.validation, self._first, self.seed)
        trees.grow(FIRST_TREES)
        return trees

    def _promising_trees(
        self, start: Trial, stages: dict[StageKind, StageResult]
    ) -> FoldTrees | None:
        if "trees" not in self._request.allowed or self._trees is None:
            return None
        if "trees" in self._request.required:
            return self._trees
        others = {**stages, **start.stages}
        trees: dict[StageKind, StageResult] = {"trees": self._trees.grow(FIRST_TREES)}
        alone, without, together = (
            self.validation.combine(start.features, each)
            for each in (trees, others, others | trees)
        )
        is_close = alone.loss <= _CLOSE_LOSS * without.loss
        return self._trees if is_close or together.beats(without, _CLEAR_GAIN) else None


def _shares(values: Floats) -> Floats:
    return np.asarray(values / (values.sum() or 1))

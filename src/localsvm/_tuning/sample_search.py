"""The whole search, on a random sample of a table. `policy.py` lists its steps."""

from collections.abc import Callable
from functools import cache, cached_property, partial

import numpy as np

from localsvm._core import Regression, StageKind, Targets, list_target_scalings
from localsvm._engine import Runner
from localsvm._table import ScalingMode, TableEncoder, TrainingTable, warn_of_left_out
from localsvm._tuning import policy
from localsvm._tuning.column_weights import dense_sources, source_spreads, weights_from_gains
from localsvm._tuning.embedding import Embedding
from localsvm._tuning.metric_search import Metric, list_encodings, search_metric
from localsvm._tuning.sampling import as_searched, divide_rows
from localsvm._tuning.settings import FEATURE_OPTIONS, Request, Settings
from localsvm._tuning.stage_fitting import (
    GLOBAL_PARAMS,
    MAX_TREES,
    FoldTrees,
    KernelStage,
    LinearStage,
    LocalStage,
    Stage,
    StageResult,
    StageResults,
    map_stages,
)
from localsvm._tuning.stage_search import StageSearch
from localsvm._tuning.target_search import choose_target_scaling
from localsvm._tuning.validation import FoldFeatures, Trial, Validation
from localsvm._typing import Floats
from localsvm.errors import InputError


class SampleSearch:
    """`n_rows` is the length of the whole table, of which `table` may be only a part."""

    def __init__(
        self,
        table: TrainingTable,
        targets: Targets,
        request: Request,
        rng: np.random.RandomState,
        runner: Runner,
        n_rows: int,
    ) -> None:
        self._request, self._runner, self.n_rows = request, runner, n_rows
        make_encoder = partial(TableEncoder, regression=targets.task.is_regression)
        self._encoders = cache(
            lambda scaling, **options: make_encoder(scaling, **options).fit(table, targets.labels)
        )
        self._options = {name: True for name in FEATURE_OPTIONS if (request.given or {}).get(name)}
        encoder = self._fit_encoder(request.given_scaling())
        width = table.values.nnz / table.n_rows if table.schema.sparse else len(encoder.sources_)
        searched = as_searched(targets)
        sample, folds, self.unseen = divide_rows(searched, width, n_rows, rng)
        self.seed = rng.randint(2**30)
        self.validation = Validation(table.take(sample), searched.take(sample), folds, runner)
        self._first = self.validation.encode(encoder)
        self._grown: dict[FoldFeatures, FoldTrees] = {}
        is_judged = request.given is None and self.validation.n_training >= policy.MIN_METRIC_ROWS
        if targets.task.is_regression:
            self._scale_target(targets, is_judged=is_judged)
        if is_judged and not table.schema.sparse:
            self._choose_features(table)
        #: Of the whole table, as the search has come to treat them.
        self.targets = targets._replace(task=self.validation.targets.task)
        left_out = self._first.encoder.left_out_
        warn_of_left_out({name: left_out[name] for name in table.trends if name in left_out})

    @cached_property
    def metric(self) -> Metric:
        validation, first = self.validation, self._first
        if not self._request.learns_metric:
            return Metric(first, first)
        encodings = [first]
        if self._request.given is None:
            encodings = list_encodings(validation, first, self._fit_encoder)
        tree_weights = None
        if self._trees:
            columns, gains = first.encoder.compact_columns(), self._trees.gains()
            tree_weights = np.array([weights_from_gains(*each, columns) for each in gains])
        is_long = self.n_rows > 2 * len(validation.targets.labels)
        return search_metric(validation, encodings, tree_weights, is_long=is_long)

    def choose_stages(self) -> tuple[Settings, Trial]:
        """The settings of the stages that are worth their time, and their trial."""
        validation, request = self.validation, self._request
        with self._runner.progress("Tuning", 3) as advance:
            start = validation.try_stages(self.metric.features, [LocalStage()])
            search = StageSearch(validation, request, start, self.n_rows)
            advance(1)
            stages = request.given_settings(validation.n_classes, self.seed).stages
            results: dict[StageKind, StageResult] = {}

            def tune(stage: Stage, earlier: StageResults) -> StageResult:
                match stage.kind:
                    case "kernel":
                        return search.tune_kernel_model()
                    case "local":
                        return search.tune_local_models(results)
                    case "trees":
                        assert self._trees
                        # Of a larger table, the trees are grown in full only once, on all rows.
                        return self._trees.grow(policy.FIRST_TREES if self.unseen else MAX_TREES)
                return validation.fit(start.features, stage, earlier)

            # Trees and local models take longest, and are judged beside the others.
            training = validation.load(start.features)[0].training
            quick = [stage for stage in stages if stage.kind not in ("trees", "local")]
            slow = [stage for stage in stages if stage not in quick]
            needed = [stage for stage in quick if stage.kind in request.required]
            if needed != quick and not self._promises_global_models(start):
                quick = needed
            results |= map_stages(tune, quick, training, self._runner)
            advance(1)
            if not self._promises_trees(start, results):
                slow = [stage for stage in slow if stage.kind != "trees"]
            results |= map_stages(tune, slow, training, self._runner)
            advance(1)
        trial = validation.combine(start.features, results)
        keep, local = partial(validation.keep, trial), trial.local
        trial = policy.drop_costly_stages(trial, keep, request.required, self.n_rows)
        return Settings(tuple(each.stage for each in trial.stages.values()), local), trial

    def given_stages(self) -> tuple[Settings, FoldFeatures]:
        """Those of the request, or the defaults."""
        request, encoder = self._request, self._first.encoder
        settings = request.given_settings(self.validation.n_classes, self.seed)
        if "trees" in request.allowed and not self._allows_trees():
            settings = settings.keep(set(request.allowed) - {"trees"})
        with_kernel = KernelStage | LocalStage
        kernels = [each.params.kernel for each in settings.stages if isinstance(each, with_kernel)]
        if encoder.schema_.sparse and "laplace_l1" in kernels:
            raise InputError("The settings name the L1 kernel, which takes no sparse matrix.")
        if embedding := request.given_embedding(encoder):
            weights = [embedding.weights] * len(self._first.weights)
            return settings, self._first.with_weights(weights)
        return settings, self.metric.features

    def metric_importances(self, embedding: Embedding) -> Floats:
        """For each compact input and part, its weight times its spread, or 1 if none is learned."""
        features, weights = self._first, embedding.weights
        if self._request.given is None:
            features = self.metric.weighted
            weights = features.embedding().weights
        columns = features.encoder.compact_columns()
        spreads = weights * source_spreads(features.matrices[0], columns)
        if self._request.learns_metric and spreads.any():
            return np.pad(spreads, (0, columns.n_entries - len(spreads)))
        equal = np.zeros(columns.n_entries)
        equal[columns.sources] = 1
        if columns.stand_in is not None:
            equal[columns.stand_in] = 0
        return equal

    def tree_importances(self) -> Floats:
        """For each compact input and part, what the sample's trees gained by it."""
        columns = self._first.encoder.compact_columns()
        gains = np.zeros(columns.n_entries)
        for of_fold, data in self._first_trees(self.validation, self._first).gains():
            np.add.at(gains, dense_sources(data.layout, columns), of_fold)
        return gains

    def _fit_encoder(self, scaling: ScalingMode) -> TableEncoder:
        return self._encoders(scaling, **self._options)

    def _try_roughly(self, validation: Validation, features: FoldFeatures) -> Trial:
        """A quick model, and the first trees if they suit the table."""
        stages = dict(validation.try_quickly(features, GLOBAL_PARAMS).stages)
        if self._allows_trees():
            stages["trees"] = self._first_trees(validation, features).grow(policy.FIRST_TREES)
        return validation.combine(features, stages)

    def _first_trees(self, validation: Validation, features: FoldFeatures) -> FoldTrees:
        if features not in self._grown:
            self._grown[features] = FoldTrees(validation.load(features), self.seed, self._runner)
            self._grown[features].grow(policy.FIRST_TREES)
        return self._grown[features]

    def _scale_target(self, targets: Targets, *, is_judged: bool) -> None:
        """Give the validation the task whose scaling of y is asked for, or does best."""
        y, given = targets.labels, (self._request.given or {}).get("target_scaling")
        scalings = [given] if given else list_target_scalings(y)[: None if is_judged else 1]
        tasks = (Regression.fit(y, each, targets.sample_weight) for each in scalings)
        # Loaded features hold their targets, so each task needs its own.
        candidates = {
            self.validation.with_task(task): self._first.with_weights(self._first.weights)
            for task in tasks
        }

        def evaluate(validation: Validation) -> Trial:
            trial = self._try_roughly(validation, candidates[validation])
            # A relation that is linear shows only between unbent columns and an unbent target.
            unbent = validation.encode(self._fit_encoder("standard"))
            linear = validation.fit(unbent, LinearStage(), {})
            return validation.combine(trial.features, {"linear": linear, **trial.stages})

        is_forecast = targets.grouping.times is not None
        self.validation = choose_target_scaling([*candidates], evaluate, is_forecast=is_forecast)
        self._first = candidates[self.validation]

    def _choose_features(self, table: TrainingTable) -> None:
        """Turn on each of `FEATURE_OPTIONS` whose further features help."""
        validation = self.validation
        has_dates = table.trends or any(each.kind == "date" for each in table.schema.columns)
        evaluate = cache(partial(self._try_roughly, validation))
        for name in FEATURE_OPTIONS if has_dates else ["find_codes"]:
            options = self._options | {name: True}
            encoder = self._encoders(self._first.encoder.scaling, **options)
            if len(encoder.sources_) <= len(self._first.encoder.sources_):
                continue
            plain, richer = evaluate(self._first), validation.encode(encoder)
            if name == "find_codes":
                # Most tables have some, so the quick model is asked before new trees are grown.
                without = validation.keep(plain, ["local"])  # The quick model's place in a trial.
                quick = validation.try_quickly(richer, GLOBAL_PARAMS)
                if not policy.takes_features(name, without, quick):
                    continue
            judge: Callable[[FoldFeatures], Trial] = evaluate
            if name == "find_codes" and not self._allows_trees():
                # The quick model alone would take any target statistic, at the local models' cost.
                judge = partial(validation.try_stages, stages=[LocalStage()])
            if policy.takes_features(name, judge(self._first), judge(richer)):
                self._first, self._options = richer, options

    def _allows_trees(self) -> bool:
        """Whether trees suit the table, or the user wants them anyway."""
        validation = self.validation
        folds = validation.load(self._first)
        width = min(len(np.unique(fold.training.column_groups)) for fold in folds)
        if "trees" not in self._request.required:
            return policy.suit_trees(validation.n_training, validation.n_classes, width)
        if not width:
            raise InputError(
                "Trees need columns that are filled in at least one row of eight, and this sparse "
                "matrix has none. Use global_model='auto' or 'kernel'."
            )
        return True

    @property
    def _trees(self) -> FoldTrees | None:
        return self._first_trees(self.validation, self._first) if self._allows_trees() else None

    def _promises_global_models(self, local: Trial) -> bool:
        if self.validation.n_classes <= policy.MANY_CLASSES:
            return True
        return policy.is_close(self.validation.try_quickly(local.features, GLOBAL_PARAMS), local)

    def _promises_trees(self, start: Trial, results: StageResults) -> bool:
        if "trees" not in self._request.allowed or self._trees is None:
            return False
        if "trees" in self._request.required:
            return True
        others = {**results, **start.stages}
        trees: dict[StageKind, StageResult] = {"trees": self._trees.grow(policy.FIRST_TREES)}
        combine = partial(self.validation.combine, start.features)
        return policy.are_trees_promising(combine(trees), combine(others), combine(others | trees))

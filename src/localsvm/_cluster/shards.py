"""What workers do in a training job: plan it, deal rows out to shards, and train each shard."""

import io
from typing import Any, NamedTuple

import numpy as np
from distributed import get_worker

from localsvm._cluster.plan import Order, Plan, make_plan
from localsvm._cluster.sampling import Draw, Sampler, join_draws
from localsvm._cluster.shuffle import Outbox, receive
from localsvm._core import Dataset, LocalModelParams, LocalPredictor, Targets, fit_local_models
from localsvm._engine import Cover, Runner
from localsvm._estimators import calibration_folds, calibration_scores
from localsvm._io import TableFile
from localsvm._persistence import WORK, Folder, read_shard, score_matrix, shard_name, write_model
from localsvm._typing import Flags, Floats, Ints
from localsvm.errors import ModelFileError

SAMPLE, _AUDIT, MOMENTS = "sample", "audit", "moments"
# In place of the scores, labels and weights of held-out rows.
_Held = list[Any] | None


class Receipt(NamedTuple):
    """What a finished shard adds to the manifest. Its file's notes hold it, for a rerun."""

    n_rows: int
    n_cut: int
    #: The scores, labels and weights of its held-out rows, if it has any.
    held: _Held


class Job(NamedTuple):
    folder: Folder
    order: Order

    @property
    def work(self) -> Folder:
        return self.folder / WORK

    def plan(self, seed: int, *draws: Draw | None) -> None:
        """Also deals the sample out: only here is it encoded without sight of its own labels."""
        draw, runner = join_draws(list(filter(None, draws))), Runner(get_worker().state.nthreads)
        plan, matrix, audit = make_plan(self.order, seed, draw, runner)
        held, dealt = Outbox(plan.partition.n_shards), Outbox(plan.partition.n_shards)
        for shard, rows in plan.partition.route(matrix[audit]):
            held.add(shard, matrix=matrix[audit[rows]], labels=draw.sample.labels[audit[rows]])
        held.send(self.work, _AUDIT)
        kept = np.delete(np.arange(len(matrix)), audit)
        self._deal(
            matrix[kept], draw.sample.labels[kept], plan, np.ones(len(plan.margins), bool), dealt
        )
        dealt.send(self.work, SAMPLE)
        self.work.write_values(MOMENTS, {"sample": _moments(matrix)})
        plan.write(self.work)

    def deal(
        self, sampler: Sampler, number: int, is_wanted: Flags, plan: Plan, file: TableFile
    ) -> list[Floats]:
        """Send a piece's rows, but for the sample, to their shards. Returns the cells' moments."""
        outbox, moments = Outbox(len(is_wanted)), []
        for X, labels, is_drawn in sampler.read(number, file):
            if not is_drawn.all():
                matrix = plan.features.transform(X.filter(~is_drawn))
                moments.append(_moments(matrix))
                self._deal(matrix, labels[~is_drawn], plan, is_wanted, outbox)
        outbox.send(self.work, piece_name(plan, number))
        return moments

    def _deal(
        self, matrix: Floats, labels: Ints, plan: Plan, is_wanted: Flags, outbox: Outbox
    ) -> None:
        # No plane parts equal rows, so they travel as one, or they could swamp their shard.
        data = self._merge(matrix, labels, np.ones(len(labels)))
        matrix, labels = data.rows.dense[data.samples.rows], data.samples.labels
        for shard, rows, _ in plan.partition.gather(matrix, plan.margins):
            if is_wanted[shard]:
                outbox.add(
                    shard, matrix=matrix[rows], labels=labels[rows], counts=data.sample_weight[rows]
                )

    def _merge(self, matrix: Floats, labels: Ints, counts: Floats) -> Dataset:
        runner, targets = Runner(1), Targets(self.order.task, labels, counts)
        return Dataset.from_matrix(matrix, targets, runner).merge_duplicates(runner)

    def reuse(self, shard: int, plan: Plan) -> Receipt | None:
        """The receipt of a shard that an earlier run finished, unless its file is damaged."""
        sizes = (plan.features.width, self.order.task.n_classes)
        try:
            return Receipt(**read_shard(self.folder, plan.job, shard, *sizes)[1]["receipt"])
        except ModelFileError:
            return None

    def train(self, shard: int, n_pieces: int, variance: float, plan: Plan) -> Receipt:
        # A task has one of the worker's threads; the worker runs a shard on each.
        runner = Runner(1)
        senders = [SAMPLE, *(piece_name(plan, number) for number in range(n_pieces))]
        data = self._merge(**receive(self.work, senders, shard))
        if plan.params:
            predictor, cover, _ = fit_local_models(data, plan.params, runner)
            held = self._audit(shard, predictor, plan.params.n_blend, runner)
        else:
            predictor, cover, held = self._train_falk(data, shard, variance, plan, runner)
        receipt = Receipt(*self._count_rows(data, cover, shard, plan), held)
        name, file = shard_name(plan.job, shard), io.BytesIO()
        write_model(predictor, file, {"name": name, "receipt": receipt._asdict()})
        self.folder.write(name, file.getvalue(), drafts=self.work)
        return receipt

    def _audit(self, shard: int, predictor: LocalPredictor, n_blend: int, runner: Runner) -> _Held:
        if not (rows := receive(self.work, [_AUDIT], shard)):
            return None
        scores = score_matrix(predictor, rows["matrix"], n_blend, runner)
        return [scores, rows["labels"], np.ones(len(scores))]

    def _train_falk(
        self, data: Dataset, shard: int, variance: float, plan: Plan, runner: Runner
    ) -> tuple[LocalPredictor, Cover, _Held]:
        model, data = self.order.estimator, data.with_class_weights(self.order.task.class_weights)
        width = plan.features.width
        params = LocalModelParams.from_arguments(model.get_params(), width, lambda: variance)
        predictor, cover, _ = fit_local_models(data, params, runner)
        if not model.probability:
            return predictor, cover, None
        rng = np.random.RandomState([plan.seed, shard])
        folds = calibration_folds(data, cover, rng, 1 / plan.partition.n_shards)
        return predictor, cover, list(calibration_scores(data, folds, params, runner))

    def _count_rows(self, data: Dataset, cover: Cover, shard: int, plan: Plan) -> tuple[int, int]:
        """The shard's own rows, and those whose neighbourhood may reach beyond its halo."""
        matrix, margins = data.rows.dense, np.full(len(plan.margins), -np.inf)
        margins[shard] = np.inf
        [(_, _, outside)] = [g for g in plan.partition.gather(matrix, margins) if g[0] == shard]
        centers, farthest = cover.neighborhoods[:, 0], cover.neighborhoods[:, -1]
        radii = np.linalg.norm(matrix[centers] - matrix[farthest], axis=1)
        is_cut = outside[centers] + radii > plan.margins[shard]
        # One model for all its rows wanted more; a polynomial kernel measures in its own way.
        if len(centers) == 1 or getattr(self.order.estimator, "kernel", None) == "poly":
            is_cut[:] = len(margins) > 1
        own = data.sample_weight * (outside[data.samples.rows] <= 0)
        return int(own.sum()), int(own @ is_cut[cover.model_of_row[data.samples.rows]])


def piece_name(plan: Plan, number: int) -> str:
    # A cancelled task of an earlier job may still be writing.
    return f"piece-{plan.job}-{number}"


def _moments(matrix: Floats) -> Floats:
    return np.array([matrix.size, matrix.mean(), matrix.var()])


def pooled_variance(moments: list[Floats]) -> float:
    """`X.var()` of the whole table, for `gamma="scale"`."""
    sizes, means, variances = np.transpose(moments)
    spreads = variances + (means - np.average(means, weights=sizes)) ** 2
    return float(np.average(spreads, weights=sizes))

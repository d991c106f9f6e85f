"""The workers' side of a training job: plan it, shuffle the rows to shards, train each shard."""

import io
from typing import Any, NamedTuple, Self

import numpy as np
from distributed import get_worker

from localsvm._cluster.plan import JobSpec, Plan, make_plan
from localsvm._cluster.planning_sample import Sample, Sampler
from localsvm._cluster.shuffle import ShuffleWriter, read_shuffled
from localsvm._core import (
    Dataset,
    HeldOutScores,
    LocalFit,
    LocalModelParams,
    SVMPlan,
    Targets,
    Task,
    fit_on_cover,
    fit_svm,
)
from localsvm._engine import Cover, Runner
from localsvm._io import TableFile
from localsvm._persistence import Folder, write_model
from localsvm._sharded import WORK, read_shard, score_stages, shard_name
from localsvm._tuning import LocalStage
from localsvm._typing import Flags, Floats
from localsvm.errors import ModelFileError

# Scratch files that planning writes.
_SAMPLE_FILE, _CALIBRATION_FILE, _MOMENTS_FILE = "sample", "calibration", "moments"


class ShardSummary(NamedTuple):
    """What the manifest needs from a shard. Its file keeps a copy, so that a job can resume."""

    #: Its training rows, without the halo.
    n_rows: int
    #: Those of them whose model's neighbourhood may reach beyond the halo.
    n_cut: int
    held_out: HeldOutScores | None

    def to_notes(self) -> dict[str, Any]:
        """Return the notes for the shard's file. Their keys belong to the file format."""
        held_out = list(self.held_out) if self.held_out else None
        return {"receipt": {"n_rows": self.n_rows, "n_cut": self.n_cut, "held": held_out}}

    @classmethod
    def from_notes(cls, notes: dict[str, Any]) -> Self:
        saved = notes["receipt"]
        held_out = HeldOutScores(*saved["held"]) if saved["held"] else None
        return cls(saved["n_rows"], saved["n_cut"], held_out)


class Moments(NamedTuple):
    """Of all cells of a matrix. `gamma="scale"` needs the variance of the whole table."""

    n_cells: int
    mean: float
    variance: float

    @classmethod
    def of(cls, matrix: Floats) -> Self:
        return cls(matrix.size, float(matrix.mean()), float(matrix.var()))


class TrainingJob(NamedTuple):
    """The Dask tasks of the job's stages, and two readers of their files for the client."""

    #: The model's folder.
    folder: Folder
    spec: JobSpec

    @property
    def scratch(self) -> Folder:
        return self.folder / WORK

    def task(self, plan: Plan) -> Task:
        return plan.regression or self.spec.task

    def plan(self, seed: int, *parts: Sample | None) -> None:
        """Join the pieces' parts of the sample, save a plan, and shuffle the sample's rows.

        Those rows cannot wait for `shuffle_piece`. The encoder was fitted on their labels, so to
        transform them again would leak each row's label into its own features.
        """
        sample = Sample.concat([part for part in parts if part is not None])
        plan, encoded = make_plan(self.spec, seed, sample, Runner(get_worker().state.nthreads))
        matrix, labels, held_out = encoded.matrix, sample.rows.labels, encoded.calibration_rows
        n_shards = plan.partition.n_shards

        writer = ShuffleWriter(n_shards)
        for shard, rows in plan.partition.route(matrix[held_out]):
            writer.add(shard, matrix=matrix[held_out[rows]], labels=labels[held_out[rows]])
        writer.write(self.scratch, _CALIBRATION_FILE)

        writer, kept = ShuffleWriter(n_shards), np.delete(np.arange(len(matrix)), held_out)
        self._add_to_shards(writer, matrix[kept], labels[kept], plan, np.ones(n_shards, bool))
        writer.write(self.scratch, _SAMPLE_FILE)

        self.scratch.write_values(_MOMENTS_FILE, Moments.of(matrix)._asdict())
        plan.write(self.scratch)  # Last, because a job that finds a plan skips this task.

    def shuffle_piece(
        self, sampler: Sampler, piece: int, is_pending: Flags, plan: Plan, file: TableFile
    ) -> list[Moments]:
        """Encode a piece's rows outside the sample, and send them to their shards and halos.

        Only the shards in the mask `is_pending`, (n_shards,), get rows. Return the moments of each
        encoded batch.
        """
        writer, moments = ShuffleWriter(plan.partition.n_shards), []
        for rows, is_sampled in sampler.batches(piece, file):
            if not is_sampled.all():
                X, labels = rows.filter(~is_sampled)
                matrix = plan.features.transform(X)
                moments.append(Moments.of(matrix))
                self._add_to_shards(writer, matrix, labels, plan, is_pending)
        writer.write(self.scratch, _piece_file(plan, piece))
        return moments

    def table_variance(self, shuffled: list[Moments]) -> float:
        """Return `X.var()` of the encoded table, given all results of `shuffle_piece`."""
        of_sample = Moments(**self.scratch.read_values(_MOMENTS_FILE))
        sizes, means, variances = np.transpose([of_sample, *shuffled])
        about_table_mean = variances + (means - np.average(means, weights=sizes)) ** 2
        return float(np.average(about_table_mean, weights=sizes))

    def calibration_matrix(self, plan: Plan) -> Floats:
        """Return the rows behind the held-out scores of all shards, in the same order."""
        shards = range(plan.partition.n_shards)
        parts = (read_shuffled(self.scratch, [_CALIBRATION_FILE], shard) for shard in shards)
        return np.concatenate([rows["matrix"] for rows in parts if rows])

    def check_shard(self, shard: int, plan: Plan) -> ShardSummary | None:
        """Return the summary of a shard that an earlier run wrote, or None if it is damaged."""
        width, n_classes = plan.features.width, self.spec.task.n_classes
        try:
            _, notes = read_shard(self.folder, plan.job_id, shard, width, n_classes)
        except ModelFileError:
            return None
        return ShardSummary.from_notes(notes)

    def train_shard(
        self, shard: int, n_pieces: int, params: LocalModelParams, plan: Plan
    ) -> ShardSummary:
        """Fit local models on a shard's rows and its halo, and write the shard's file."""
        runner = Runner(1)  # The worker's other threads train other shards.
        names = [_SAMPLE_FILE, *(_piece_file(plan, piece) for piece in range(n_pieces))]
        data = self._merge_duplicates(plan, **read_shuffled(self.scratch, names, shard))
        if not plan.tuned:  # `LocalSVC` applies its class weights in calibration instead.
            data = data.with_class_weights(self.spec.task.class_weights)
        svm_plan = SVMPlan(params, plan.global_model)
        if plan.tuned:
            fitted = LocalStage(params).fit_dataset(data, plan.tuned.global_stages.models, runner)
        elif plan.params:
            fitted = fit_on_cover(data, params, runner, plan.global_model)
        else:
            fitted, svm_plan = fit_svm(data, params, runner)

        held_out = self._score_held_out(data, fitted, svm_plan, shard, plan, runner)
        summary = ShardSummary(*_count_rows(data, fitted.cover, params, shard, plan), held_out)
        name, file = shard_name(plan.job_id, shard), io.BytesIO()
        write_model(fitted.predictor, file, {"name": name} | summary.to_notes())
        self.folder.write(name, file.getvalue(), drafts=self.scratch)
        return summary

    def _add_to_shards(
        self, writer: ShuffleWriter, matrix: Floats, labels: Any, plan: Plan, is_pending: Flags
    ) -> None:
        if plan.tuned and plan.regression:
            is_kept = ~plan.regression.sets_aside(labels)
            matrix, labels = matrix[is_kept], labels[is_kept]
        # Equal rows always share a shard, so many copies of one row could exhaust its memory. Send
        # one copy, with their number.
        data = self._merge_duplicates(plan, matrix, labels, np.ones(len(labels)))
        matrix, labels = data.rows.dense[data.samples.rows], data.targets.labels
        for shard, rows, _ in plan.partition.gather(matrix, plan.halo_widths):
            if is_pending[shard]:
                counts = data.sample_weight[rows]
                writer.add(shard, matrix=matrix[rows], labels=labels[rows], counts=counts)

    def _merge_duplicates(self, plan: Plan, matrix: Floats, labels: Any, counts: Floats) -> Dataset:
        """`counts`, (n_rows,), is the number of the table's rows that each row stands for."""
        runner, targets = Runner(1), Targets(self.task(plan), labels, counts)
        data = Dataset.from_matrix(matrix, targets, runner)
        return data.merge_duplicates(runner, average=plan.tuned is not None)

    def _score_held_out(
        self,
        data: Dataset,
        fitted: LocalFit,
        svm_plan: SVMPlan,
        shard: int,
        plan: Plan,
        runner: Runner,
    ) -> HeldOutScores | None:
        """Return this shard's part of the scores that calibrate the model, if it has any.

        As on one machine, `LocalSVC` scores its calibration set and `FaLKSVC` cross-validates. The
        former's scores have an axis for the stages.
        """
        if plan.tuned:
            if not (rows := read_shuffled(self.scratch, [_CALIBRATION_FILE], shard)):
                return None
            scores = score_stages(
                fitted.predictor,
                plan.tuned.global_stages,
                rows["matrix"],
                fitted.params.n_blend,
                runner,
            )
            return HeldOutScores(scores, rows["labels"], np.ones(len(scores)))
        if not self.spec.arguments.get("probability") or plan.slope is not None:
            return None
        rng = np.random.RandomState([plan.seed, shard])
        return HeldOutScores.of_fit(
            data, fitted, svm_plan, rng, runner, 1 / plan.partition.n_shards
        )


def _count_rows(
    data: Dataset, cover: Cover, params: LocalModelParams, shard: int, plan: Plan
) -> tuple[int, int]:
    """Return `n_rows` and `n_cut` of a `ShardSummary`."""
    matrix, n_shards = data.rows.dense, plan.partition.n_shards
    # With these widths, `gather` tells for every point how far it lies outside this shard.
    widths = np.where(np.arange(n_shards) == shard, np.inf, -np.inf)

    def outside(points: Floats) -> Floats:
        return next(far for at, _, far in plan.partition.gather(points, widths) if at == shard)

    starts, members = cover.neighborhoods
    centers = cover.centers.dense if cover.centers else matrix[members[starts[:-1]]]
    radii = np.linalg.norm(centers - matrix[members[starts[1:] - 1]], axis=1)
    is_cut = outside(centers) + radii > plan.halo_widths[shard]
    # A single model's neighbourhood is limited by the shard and not by `n_neighbors`. A polynomial
    # kernel's balls are not the Euclidean ones. In both cases any border may cut it.
    if len(centers) == 1 or (params.kernel == "poly" and not cover.centers):
        is_cut[:] = n_shards > 1
    own_counts = data.sample_weight * (outside(matrix)[data.samples.rows] <= 0)
    return int(own_counts.sum()), int(own_counts @ is_cut[cover.model_of_row[data.samples.rows]])


def _piece_file(plan: Plan, piece: int) -> str:
    # The job is in the name because a cancelled task of an earlier job may still be writing.
    return f"piece-{plan.job_id}-{piece}"

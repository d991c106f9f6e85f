"""Predicts a table on a cluster, and writes one Parquet file for each piece of it.

For a sharded model, one shuffle sends the rows to their shards and a second sends the scores back
to their pieces. So each shard is read once, however the rows are ordered.
"""

import io
import os
import re
import secrets
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from distributed import Client

from localsvm._cluster.pieces import as_column_names, check_column_name, cut_into_pieces, is_empty
from localsvm._cluster.shuffle import ShuffleWriter, read_shuffled, read_shuffled_in_batches
from localsvm._cluster.tasks import TaskRunner, connect, delayed_task, delayed_value
from localsvm._core import Threshold
from localsvm._engine import Runner
from localsvm._io import (
    RunningScores,
    ScoringData,
    TableFile,
    check_outputs,
    predict_batches,
    start_scores,
)
from localsvm._persistence import Folder, Notes, read_model, write_model
from localsvm._read_options import ReadOptions
from localsvm._saving import load_model
from localsvm._sharded import WORK, ShardedModel, Shards, score_stages, shards_of
from localsvm._table import count_rows
from localsvm._typing import Floats
from localsvm.errors import InputError, UnseenCategoryWarning

#: Stands among the predictions while they are replaced. It is named like them but is no Parquet, so
#: that no reader takes a part of the set for a table.
_UNFINISHED = "predictions-unfinished.parquet"
_OUTPUT_NAME = re.compile(r"predictions-[0-9]{6,}\.parquet")
_MODEL_FILE = "model"


def predict(
    model: Any,
    data: Any,
    *,
    out: str | os.PathLike[str],
    client: Client | str | None = None,
    proba: bool = False,
    interval: float | None = None,
    keep: Sequence[str] = (),
    target: str | None = None,
    verbose: int = 0,
) -> dict[str, Any]:
    """Write each row's prediction to a folder of Parquet files, in the order of the rows.

    Parameters
    ----------
    model : fitted estimator, str or path-like
        Any of localsvm's classifiers and regressors, sharded or not, or the path of a saved one.
    data : str, path-like or Dask dataframe
        A Parquet file, a folder of them or a glob, anywhere that fsspec opens.
    out : str or path-like
        A folder that every worker sees. It gets `predictions-000000.parquet` and so on, which
        replace earlier predictions there once all are written.
    client : distributed.Client, str or None, default=None
        A client, a scheduler's address, or "local" to start a worker for each core of this
        machine. None is the current client or, without one, "local".
    proba : bool, default=False
        Add a column `probability_<class>` for each class, after `prediction`.
    interval : float or None, default=None
        For a `LocalSVR`, add the columns `lower` and `upper`, with this coverage.
    keep : str or list of str, default=()
        Columns to copy to the output, before `prediction`.
    target : str or None, default=None
        The column of true labels. None is the one that the model was trained on, if its name was
        saved with the model and `data` has it.
    verbose : int, default=0
        If positive, show progress on standard error.

    Returns
    -------
    dict
        The counts of rows `n_rows`, `n_labelled`, `n_correct` and `n_unknown_class` (with a label
        unseen in training), and `accuracy`, which is None if no row has a label. For a regressor,
        `n_rows`, `n_labelled`, `rmse`, `mae`, `r2` and the intervals' `coverage`.
    """
    if target is not None:
        check_column_name("target", target)
    request = Request(proba, interval, as_column_names("keep", keep), target, ReadOptions())
    notes = shards_of(model).manifest.notes if isinstance(model, ShardedModel) else {}
    if isinstance(model, str | os.PathLike):
        model, notes = load_model(os.fspath(model))
    return score(model, notes, data, out, client, request, verbose).summarize()


class Request(NamedTuple):
    """How to read the table and what to write. The first four are as in `predict`."""

    proba: bool
    interval: float | None
    keep: Sequence[str]
    target: str | None
    options: ReadOptions
    #: In place of any that the model has.
    threshold: Threshold | None = None

    def with_threshold(self, model: Any) -> Any:
        return self.threshold.wrap(model) if self.threshold else model


def score(
    model: Any,
    notes: Notes,
    data: Any,
    out: str | os.PathLike[str],
    client: Client | str | None,
    request: Request,
    verbose: int,
) -> RunningScores:
    """Do as `predict`, for a loaded model, with the options that the command line adds."""
    check_outputs(model, request.proba, request.interval)
    folder = Folder(out)
    folder.check_holds_only(f"{_OUTPUT_NAME.pattern}|{_UNFINISHED}|{WORK}", "predictions")
    scratch, is_sharded = folder / WORK / secrets.token_hex(4), isinstance(model, ShardedModel)
    run = _run_sharded if is_sharded else _run_unsharded
    with connect(client, verbose=verbose) as tasks:
        try:
            # Only a sharded model needs a second pass.
            pieces = cut_into_pieces(tasks, data, request.options, scratch if is_sharded else None)
            if any(path.startswith(f"{folder.path}/") for path in pieces.paths):
                raise InputError(f"The output {folder.name} holds the data; choose another name")
            tasks.create_shared(scratch)
            job = _ScoringJob(scratch, request, notes, len(pieces.files))
            by_piece = run(tasks, job, model, pieces.files)
            _replace_predictions(scratch, folder)
        finally:
            folder.remove(WORK)
    return reduce(lambda first, second: first.join(second), by_piece)


class _ScoringJob(NamedTuple):
    """Its public methods run on the workers. `piece` is the number of the piece in `file`."""

    scratch: Folder
    request: Request
    #: The model's notes on its training data.
    notes: Notes
    n_pieces: int

    def load_model(self) -> Any:
        return read_model(self.scratch.read(_MODEL_FILE))[0]

    def shuffle_piece(self, piece: int, model: ShardedModel, file: TableFile) -> set[int]:
        """Encode a piece's rows and send them to their shards. Return the shards that got any."""
        manifest, writer = shards_of(model).manifest, ShuffleWriter(model.n_shards_)
        batches = [] if is_empty(file) else self._open(model, file).batches()
        shards, start = set(), 0
        for batch in batches:
            matrix = manifest.features.transform(batch.X)
            for shard, rows in manifest.partition.route(matrix):
                pieces = np.full(len(rows), piece, np.int32)
                writer.add(shard, matrix=matrix[rows], piece=pieces, position=start + rows)
                shards.add(shard)
            start += len(matrix)
        writer.write(self.scratch, f"rows-{piece}")
        return shards

    def score_shard(self, shard: int, model: ShardedModel) -> None:
        """Score the rows that were sent to a shard, and send the scores back to their pieces."""
        local, manifest = shards_of(model).read(shard), shards_of(model).manifest
        writer, names = ShuffleWriter(self.n_pieces), [f"rows-{at}" for at in range(self.n_pieces)]
        # In batches, because the whole table may fall into one shard.
        for rows in read_shuffled_in_batches(self.scratch, names, shard):
            scores = score_stages(
                local, manifest.global_stages, rows["matrix"], manifest.n_blend, Runner(1)
            )
            # The rows of one piece are consecutive.
            starts = np.flatnonzero(np.diff(rows["piece"], prepend=-1))
            for at in map(slice, starts, [*starts[1:], None]):
                piece = int(rows["piece"][at.start])
                writer.add(piece, scores=scores[at], position=rows["position"][at])
        writer.write(self.scratch, f"scores-{shard}")

    def predict_from_scores(
        self, shards: list[int], piece: int, model: ShardedModel, file: TableFile
    ) -> RunningScores:
        """Do as `predict_piece`, with the scores that these shards sent back."""
        if not (rows := read_shuffled(self.scratch, [f"scores-{at}" for at in shards], piece)):
            return start_scores(self.request.with_threshold(model))
        scored = _PrecomputedShards(shards_of(model), rows["scores"][np.argsort(rows["position"])])
        return self.predict_piece(piece, ShardedModel(scored), file)

    def predict_piece(self, piece: int, model: Any, file: TableFile) -> RunningScores:
        """Write a piece's predictions to the scratch folder, unless the piece is empty."""
        model = self.request.with_threshold(model)
        counts, proba, interval = start_scores(model), self.request.proba, self.request.interval
        if not is_empty(file):
            data = self._open(model, file)
            frame = pl.concat(predict_batches(model, data, counts, proba=proba, interval=interval))
            frame.write_parquet(saved := io.BytesIO())
            self.scratch.write(f"predictions-{piece:06}.parquet", saved.getvalue())
        return counts

    def _open(self, model: Any, file: TableFile) -> ScoringData:
        keep, target, options = self.request.keep, self.request.target, self.request.options
        return ScoringData(file, model, self.notes, options, target=target, keep=keep)


class _PrecomputedShards(Shards):
    """Hands out the given results of `score_stages`, in order, and reads no shard.

    A `ShardedModel` on top of it turns them into labels and probabilities as on one machine.
    """

    def __init__(self, shards: Shards, scores: Floats) -> None:
        self.folder, self.manifest, self._remaining = shards.folder, shards.manifest, scores

    def score_in_batches(self, X: Any) -> Iterator[Floats]:
        scores, self._remaining = np.split(self._remaining, [count_rows(X)])
        yield scores


def _run_sharded(
    tasks: TaskRunner, job: _ScoringJob, model: ShardedModel, files: list[Any]
) -> list[RunningScores]:
    """Run the two shuffles, write the predictions, and return each piece's counts."""
    remote_model = delayed_value(_open_sharded_model, shards_of(model).folder)
    shuffles = (
        delayed_task(job.shuffle_piece, piece, inputs=[remote_model, file])
        for piece, file in enumerate(files)
    )
    # The last stage reads the rows again, and warns of unseen categories then.
    shards = sorted(set().union(*tasks.run("Sharding", shuffles, ignore=UnseenCategoryWarning)))
    scorings = (delayed_task(job.score_shard, shard, inputs=[remote_model]) for shard in shards)
    tasks.run("Predicting", scorings)
    writes = (
        delayed_task(job.predict_from_scores, shards, piece, inputs=[remote_model, file])
        for piece, file in enumerate(files)
    )
    return tasks.run("Writing", writes)


def _run_unsharded(
    tasks: TaskRunner, job: _ScoringJob, model: Any, files: list[Any]
) -> list[RunningScores]:
    """Predict each piece with a copy of the whole model, and return each piece's counts."""
    write_model(model, saved := io.BytesIO())
    job.scratch.write(_MODEL_FILE, saved.getvalue())
    remote_model = delayed_value(job.load_model)
    writes = (
        delayed_task(job.predict_piece, piece, inputs=[remote_model, file])
        for piece, file in enumerate(files)
    )
    return tasks.run("Predicting", writes)


def _open_sharded_model(folder: Folder) -> ShardedModel:
    return ShardedModel(Shards(folder))


def _replace_predictions(scratch: Folder, folder: Folder) -> None:
    """Move the new predictions from `scratch` to `folder`, in place of any earlier ones."""
    folder.write(_UNFINISHED, b"These predictions are incomplete. Run again.\n", drafts=scratch)
    for name in filter(_OUTPUT_NAME.fullmatch, folder.sizes()):
        folder.remove(name)
    for name in filter(_OUTPUT_NAME.fullmatch, scratch.sizes()):
        folder.move_in(scratch.path_of(name), name)
    folder.remove(_UNFINISHED)

"""Scores a table on a cluster.

Rows go to their shards and scores come back, so that each shard is read once, however the rows
are ordered.
"""

import io
import os
import re
import secrets
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from distributed import Client

from localsvm._cluster.pieces import Pieces, cut_into_pieces
from localsvm._cluster.shuffle import Outbox, receive, receive_in_turns
from localsvm._cluster.tasks import Tasks, connect, lazy, task
from localsvm._engine import Runner
from localsvm._io import (
    PredictionCounts,
    ScoringData,
    TableFile,
    check_proba,
    load_classifier,
    predict_batches,
)
from localsvm._persistence import (
    WORK,
    Folder,
    Notes,
    ShardedModel,
    Shards,
    read_model,
    score_matrix,
    shards_of,
    write_model,
)
from localsvm._read_options import ReadOptions
from localsvm._table import count_rows
from localsvm._typing import Floats
from localsvm.errors import InputError, UnseenCategoryWarning

_PART_NAME = re.compile(r"predictions-[0-9]{6,}\.parquet")


def predict(
    model: Any,
    data: Any,
    *,
    out: str | os.PathLike[str],
    client: Client | str | None = None,
    proba: bool = False,
    keep: Sequence[str] = (),
    target: str | None = None,
    verbose: int = 0,
) -> dict[str, Any]:
    """Write each row's prediction to a folder of Parquet files, in the order of the rows.

    Parameters
    ----------
    model : a fitted classifier of localsvm's, sharded or not, or its path
    data, client
        As in `fit`.
    out : path
        A folder that every worker sees. Earlier predictions there are replaced at the end.
    proba : bool
        Add `probability_<class>` for each class, after `prediction`.
    keep : list of str
        Columns to copy to the output.
    target : str, optional
        The column of true labels, if its name is not the one in training.
    verbose : int
        Show progress on standard error.

    Returns
    -------
    dict
        `n_rows`, `n_labelled`, `n_correct`, `n_unknown_class` and `accuracy`, which is None
        without labels.
    """
    request = Request(proba, [keep] if isinstance(keep, str) else keep, target, ReadOptions())
    tally = score(model, data, out, client, request, verbose)
    return vars(tally) | {"accuracy": tally.accuracy}


class Request(NamedTuple):
    proba: bool
    keep: Sequence[str]
    target: str | None
    options: ReadOptions


def score(
    model: Any,
    data: Any,
    out: str | os.PathLike[str],
    client: Client | str | None,
    request: Request,
    verbose: int,
) -> PredictionCounts:
    notes = shards_of(model).manifest.notes if isinstance(model, ShardedModel) else {}
    if isinstance(model, str | os.PathLike):
        model, notes = load_classifier(os.fspath(model))
    check_proba(model, request.proba)
    folder, pieces = Folder(out), cut_into_pieces(data, request.options)
    if any(path.startswith(f"{folder.path}/") for path in pieces.paths):
        raise InputError(f"The output {folder.name} holds the data; choose another name")
    folder.check_holds_only(f"{_PART_NAME.pattern}|{WORK}", "predictions")
    job = _Job(folder / WORK / secrets.token_hex(4), request, notes, len(pieces.files))
    with connect(client, verbose=verbose) as tasks:
        job.work.create()
        try:
            tasks.check_shared(job.work)
            tallies = job.run(tasks, model, pieces)
            _publish(job.work, folder)
        finally:
            folder.remove(WORK)
    return PredictionCounts(
        *(sum(vars(tally)[name] for tally in tallies) for name in vars(PredictionCounts()))
    )


def _open_model(folder: Folder) -> ShardedModel:
    return ShardedModel(Shards(folder))


def _publish(work: Folder, folder: Folder) -> None:
    for name in filter(_PART_NAME.fullmatch, folder.sizes()):
        folder.remove(name)
    for name in filter(_PART_NAME.fullmatch, work.sizes()):
        folder.system.mv(work.path_of(name), folder.path_of(name))


class _Job(NamedTuple):
    work: Folder
    request: Request
    notes: Notes
    n_pieces: int

    def run(self, tasks: Tasks, model: Any, pieces: Pieces) -> list[PredictionCounts]:
        files = list(enumerate(pieces.files))
        if isinstance(model, ShardedModel):
            shared = lazy(_open_model, shards_of(model).folder)
            deals = (task(self.deal, number, after=[shared, file]) for number, file in files)
            shards = sorted(
                set().union(*tasks.run("Sharding", deals, ignore=UnseenCategoryWarning))
            )
            tasks.run("Predicting", (task(self.score, shard, after=[shared]) for shard in shards))
            writes = (task(self.collect, shards, at, after=[shared, file]) for at, file in files)
            return tasks.run("Writing", writes)
        write_model(model, saved := io.BytesIO())
        self.work.write("model", saved.getvalue())
        shared = lazy(self.read_model)
        writes = (task(self.write, number, after=[shared, file]) for number, file in files)
        return tasks.run("Predicting", writes)

    def read_model(self) -> Any:
        return read_model(self.work.read("model"))[0]

    def deal(self, number: int, model: ShardedModel, file: TableFile) -> set[int]:
        """Send a piece's rows to their shards, and tell which those are."""
        outbox, shards, start = Outbox(model.n_shards_), set(), 0
        for batch in data.batches() if (data := self._open(model, file)) else ():
            matrix = shards_of(model).manifest.features.transform(batch.X)
            for shard, rows in shards_of(model).manifest.partition.route(matrix):
                sender = np.full(len(rows), number, np.int32)
                outbox.add(shard, matrix=matrix[rows], sender=sender, place=start + rows)
                shards.add(shard)
            start += len(matrix)
        outbox.send(self.work, f"rows-{number}")
        return shards

    def score(self, shard: int, model: ShardedModel) -> None:
        predictor, outbox = shards_of(model).read(shard), Outbox(self.n_pieces)
        senders = [f"rows-{number}" for number in range(self.n_pieces)]
        # All rows of a table may fall into one shard, so they are taken a few parcels at a time.
        for rows in receive_in_turns(self.work, senders, shard):
            scores = score_matrix(
                predictor, rows["matrix"], shards_of(model).manifest.n_blend, Runner(1)
            )
            starts = np.flatnonzero(np.diff(rows["sender"], prepend=-1))
            for at in map(slice, starts, [*starts[1:], None]):
                outbox.add(
                    int(rows["sender"][at.start]), scores=scores[at], place=rows["place"][at]
                )
        outbox.send(self.work, f"scores-{shard}")

    def collect(
        self, shards: list[int], number: int, model: ShardedModel, file: TableFile
    ) -> PredictionCounts:
        if not (rows := receive(self.work, [f"scores-{shard}" for shard in shards], number)):
            return PredictionCounts()
        known = _KnownScores(shards_of(model), rows["scores"][np.argsort(rows["place"])])
        return self.write(number, ShardedModel(known), file)

    def write(self, number: int, model: Any, file: TableFile) -> PredictionCounts:
        tally = PredictionCounts()
        if data := self._open(model, file):
            frame = pl.concat(predict_batches(model, data, tally, proba=self.request.proba))
            frame.write_parquet(saved := io.BytesIO())
            self.work.write(f"predictions-{number:06}.parquet", saved.getvalue())
        return tally

    def _open(self, model: Any, file: TableFile) -> ScoringData | None:
        if next(file.read({}), None) is None:
            return None
        _, keep, target, options = self.request
        return ScoringData(file, model, self.notes, options, target=target, keep=keep)


class _KnownScores(Shards):
    """Shards whose scores for the coming rows have been computed already."""

    def __init__(self, shards: Shards, scores: Floats) -> None:
        self.folder, self.manifest, self._coming = shards.folder, shards.manifest, scores

    def score_in_batches(self, X: Any) -> Iterator[Floats]:
        scores, self._coming = np.split(self._coming, [count_rows(X)])
        yield scores

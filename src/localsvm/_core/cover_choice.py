"""Resolves `cover="auto"`: balls where they are cheap, else cells, or one model if quicker."""

import numpy as np

from localsvm._core.dataset import Dataset
from localsvm._core.params import ALL_ROWS, MAX_PAIRED_CLASSES, CoverKind, LocalModelParams
from localsvm._engine import GivenRows, Rows, one_blas_thread, select_rows, sparse_part
from localsvm._typing import Floats

#: In up to this many columns balls are always cheap. In more than `MAX_BALL_COLUMNS` no tree can
#: find a ball's rows, so every ball costs a full search.
_ALWAYS_BALL_COLUMNS, MAX_BALL_COLUMNS = 6, 200
#: The trial cover has this many rows, in balls whose inner parts hold this many.
_TRIAL_ROWS, _TRIAL_INNER = 768, 16
#: Balls are kept up to this `trial_overlap`. Uniform rows reach it in about 13 dimensions. Real
#: tables of up to 64 columns measured 2.2 to 3.0.
_MAX_TRIAL_OVERLAP = 3.0

#: One model replaces each cover on up to this many times `n_neighbors` rows, where by a rough count
#: it computes no more kernel values.
_GLOBAL_FACTOR = {"balls": 2, "cells": 5}
#: With many classes, most cells hold most of them, so one model stays quicker for longer.
_MANY_CLASSES_FACTOR = 16
#: Its size grows as rows times classes. These keep it to about 20 MB, and 2 kB a row.
_MAX_ROWS_TIMES_CLASSES, _MAX_GLOBAL_CLASSES = 4_000_000, 400
#: Smaller neighbourhoods are chosen for being local, and a few of them are quick under any cover.
_MIN_GLOBAL_NEIGHBORS = 500


def resolve_cover(data: Dataset, params: LocalModelParams) -> LocalModelParams:
    """The settings with which to train on `data`. Their `cover` is not "auto"."""
    n_classes, k = data.task.n_classes, params.n_neighbors
    if params.cover != "auto":
        return params.with_cover(params.cover, n_classes) if k < data.n_rows else params
    if k >= data.n_rows:
        return params._replace(cover="balls")
    cover = data.cached(
        ("choice", k), lambda: choose_cover(data.rows, data.layout.n_features, n_classes, k)
    )
    if is_global_quicker(data.n_rows, n_classes, params, cover):
        return params._replace(cover=cover, n_neighbors=ALL_ROWS)
    return params.with_cover(cover, n_classes)


def is_global_quicker(n: int, n_classes: int, params: LocalModelParams, cover: CoverKind) -> bool:
    # Local linear models, and local gammas, can fit what one such model cannot.
    if params.kernel == "linear" or params.gamma_quantile:
        return False
    has_many = cover == "cells" and n_classes > MAX_PAIRED_CLASSES
    k, factor = params.n_neighbors, _MANY_CLASSES_FACTOR if has_many else _GLOBAL_FACTOR[cover]
    return k >= _MIN_GLOBAL_NEIGHBORS and n <= factor * k and is_global_small(n, n_classes)


def is_global_small(n: int, n_classes: int) -> bool:
    """Whether one model, with a machine for each pair of classes, would be of a sensible size."""
    return n_classes <= max(
        MAX_PAIRED_CLASSES, min(_MAX_GLOBAL_CLASSES, _MAX_ROWS_TIMES_CLASSES / n)
    )


def choose_cover(rows: Rows, n_features: int, n_classes: int, k: float) -> CoverKind:
    """Balls of k of these rows, unless they would be costly to find or to train."""
    if isinstance(rows, GivenRows):  # Each query would need its values with all rows.
        return "cells"
    if n_features <= _ALWAYS_BALL_COLUMNS:
        return "balls"
    if n_features > MAX_BALL_COLUMNS or n_classes > MAX_PAIRED_CLASSES:
        return "cells"
    with one_blas_thread():
        return "balls" if trial_overlap(rows, k) <= _MAX_TRIAL_OVERLAP else "cells"


def trial_overlap(rows: Rows, k: float) -> float:
    """How many inner parts hold a row, on average, in a small-scale model of a cover of balls.

    It grows with the dimension of the rows' own shape, however many columns they have. The rows are
    thinned until a ball of k holds only a few. If many remain, only those around one row are used.
    """
    n, rng = len(rows.dense), np.random.default_rng(0)
    n_thinned = int(np.clip(2 * _TRIAL_INNER * n / max(k, 1), _TRIAL_ROWS, 16 * _TRIAL_ROWS))
    sample = select_rows(rows, rng.choice(n, min(n, n_thinned), replace=False))
    to_first = _squared_distances(sample, select_rows(sample, np.arange(1)))[:, 0]
    sample = select_rows(sample, np.sort(to_first.argsort()[:_TRIAL_ROWS]))

    distances = _squared_distances(sample, sample)
    is_covered, n_balls, n_inner = np.zeros(len(distances), bool), 0, min(_TRIAL_INNER, n)
    for row in range(len(distances)):
        if not is_covered[row]:
            is_covered[distances[row].argpartition(n_inner - 1)[:n_inner]] = True
            n_balls += 1
    return n_balls * n_inner / len(distances)


def _squared_distances(a: Rows, b: Rows) -> Floats:
    """All pairs, (len(a), len(b)), by matrix products: fast, and close enough for a trial."""
    # Any point among the rows serves as the origin; a distant one would cost digits.
    center = np.median(b.dense[:9], axis=0)
    left, right = a.dense - center, b.dense - center
    squares = left @ (-2 * right.T)
    norms = [np.einsum("ij,ij->i", part, part) for part in (left, right)]
    if a.n_sparse:
        rest = sparse_part(a), sparse_part(b)
        squares -= 2 * (rest[0] @ rest[1].T).toarray()
        norms = [
            dense + part.multiply(part).sum(axis=1) for dense, part in zip(norms, rest, strict=True)
        ]
    squares += norms[0][:, None]
    squares += norms[1]
    return np.asarray(np.maximum(squares, 0, out=squares))

"""What a graph can do beyond NumPy's arithmetic."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from localsvm._graph.tensor import Node, Tensor, alike, apply, apply_many
from localsvm._typing import Floats


def where(condition: Any, yes: Any, no: Any) -> Tensor:
    yes, no = alike(yes, no)
    return apply("Where", condition, yes, no, dtype=yes.dtype)


def concat(parts: Sequence[Tensor], axis: int = 1) -> Tensor:
    return parts[0] if len(parts) == 1 else apply("Concat", *parts, axis=axis)


def softmax(scores: Floats) -> Any:
    """Of each row of an array, or of a tensor."""
    if isinstance(scores, Tensor):
        return apply("Softmax", scores, axis=1)
    return special.softmax(scores, axis=1)


def log_softmax(scores: Floats) -> Any:
    """Of each row of an array, or of a tensor."""
    if isinstance(scores, Tensor):
        return apply("LogSoftmax", scores, axis=1)
    return special.log_softmax(scores, axis=1)


def top_k(values: Tensor, k: Any) -> list[Tensor]:
    """The k lowest along the last axis, and their positions. A tie goes to the earlier one."""
    return apply_many("TopK", [values.dtype, np.int64], values, k, largest=0)


def look_up(keys: Tensor, known: Any, values: Any, default: int) -> Tensor:
    """The whole number that belongs to each key."""
    if not len(known):
        return apply("Expand", default, apply("Shape", keys, dtype=np.int64))
    return apply(
        "LabelEncoder",
        keys,
        keys_tensor=np.asarray(known, keys.dtype),
        values_int64s=[int(value) for value in values],
        default_int64=default,
        dtype=np.int64,
    )


def scan(body: Callable[..., Sequence[Tensor]], *sequences: Tensor) -> list[Tensor]:
    """Call `body` with the first line of each sequence, then the second; stack its matrices."""
    loop = object()
    lines = [Tensor(Node("Line", [], {}, loop=loop), each.dtype) for each in sequences]
    results = body(*lines)
    dtypes = [each.dtype for each in results]
    return apply_many("Scan", dtypes, *sequences, body=(lines, results), num_scan_inputs=len(lines))


def in_chunks(
    work: Callable[[Tensor], Sequence[Tensor]], n_rows: Tensor, most: int
) -> list[Tensor]:
    """`work` takes the numbers of at most so many rows at once, which bounds its memory."""
    n_chunks = (n_rows + most - 1) // most
    size = (n_rows + n_chunks - 1) // n_chunks
    # All chunks must be of one size, so the last one repeats the last row.
    numbers = apply("Range", 0, (n_chunks * size)[0], 1)
    results = scan(work, np.minimum(numbers, n_rows - 1).reshape(n_chunks, size))
    return [apply("Flatten", each, axis=2)[:n_rows] for each in results]


def in_groups(
    work: Callable[..., Sequence[Tensor]],
    rows: Tensor,
    groups: Tensor,
    facts: Sequence[Tensor],
    most: int,
) -> list[Tensor]:
    """As `in_chunks`, for `rows` of one group at a time. `work` also gets its line of each fact."""
    n_rows = groups.n_rows
    used, _, kinds, counts = apply_many("Unique", [np.int64] * 4, groups)
    # All chunks must be of one size, so a group's last one is filled up with the first row.
    size = np.minimum(n_rows // used.n_rows, most)
    room = (counts + size - 1) // size * size
    sorted_kinds, order = top_k(kinds, n_rows)
    padding = apply("CumSum", room - counts, 0, exclusive=1)
    places = apply("Range", 0, n_rows[0], 1) + padding[sorted_kinds]
    empty = apply("Expand", [0], room.sum(axis=0, keepdims=True))
    chunks = apply("ScatterElements", empty, places, order).reshape(-1, size)
    own = groups[chunks[..., 0]]
    results = scan(work, rows[chunks], *(each[own] for each in facts))
    slots = apply("ScatterElements", places, order, places)
    return [apply("Flatten", each, axis=2)[slots] for each in results]

"""A block's kernel matrix, computed row by row on first use, in a cache of bounded size."""

from typing import NamedTuple

import numpy as np

from localsvm._engine.block import Block, Shape, compare, make_block, padded
from localsvm._engine.candidates import select
from localsvm._engine.columnar import ROW_GROUP, round_up
from localsvm._engine.jit import inner
from localsvm._engine.kernels import RBF, Kernel, apply_kernel
from localsvm._engine.rows import Rows, distance
from localsvm._typing import Floats, Ints, Singles

#: For each thread; only the pages that a problem touches are ever mapped.
CACHE_BYTES = 400_000_000
_WIDTH_SAMPLE = 70


class _Cache(NamedTuple):
    """Rows of one length. When it is full, the oldest goes."""

    values: Singles
    #: Each row's slot or -1; each slot's row; and, first in the third line, the rows stored so far.
    ledger: Ints


class Gram(NamedTuple):
    rows: Rows
    block: Block
    kernel_rows: _Cache
    #: Distances or dot products. A search over kernels keeps them; otherwise one row fits.
    product_rows: _Cache
    diagonal: Singles
    pair_distances: Floats
    pair_numbers: Ints


def make_gram(rows: Rows, capacity: int, *, keep_products: bool = False) -> Gram:
    def make_cache(n_rows: int) -> _Cache:
        n_rows = max(1, min(n_rows, CACHE_BYTES // (4 * padded(capacity))))
        values = np.empty(n_rows * padded(capacity), np.float32)
        return _Cache(values, np.empty((3, capacity), np.int32))

    return Gram(
        rows,
        make_block(rows, capacity),
        make_cache(capacity),
        make_cache(capacity if keep_products else 1),
        np.empty(capacity, np.float32),
        np.empty(_WIDTH_SAMPLE**2 // 2),
        np.empty(_WIDTH_SAMPLE**2 // 2, np.int32),
    )


@inner
def clear(cache: _Cache, size: int) -> None:
    for t in range(size):
        cache.ledger[0, t] = cache.ledger[1, t] = -1
    cache.ledger[2, 0] = 0


@inner
def _claim(cache: _Cache, row: int, length: int) -> int:
    """Give a row a slot, at the cost of the row that held it."""
    slot = int(cache.ledger[2, 0])
    if (slot + 1) * length > len(cache.values):
        slot = 0
    if cache.ledger[1, slot] >= 0:
        cache.ledger[0, cache.ledger[1, slot]] = -1
    cache.ledger[0, row], cache.ledger[1, slot], cache.ledger[2, 0] = slot, row, slot + 1
    return slot


@inner
def localize(kernel: Kernel, gram: Gram, start: int, stop: int) -> Kernel:
    """Settle a local width from the distances among some of the block's rows in this range."""
    if kernel.quantile <= 0:
        return kernel
    size, members, count = stop - start, gram.block.members[start:], 0
    n_drawn = min(size, _WIDTH_SAMPLE)
    for s in range(n_drawn):
        a = int(members[s * size // n_drawn])
        for t in range(s):
            apart = distance(kernel, gram.rows, a, gram.rows, int(members[t * size // n_drawn]))
            gram.pair_distances[count], gram.pair_numbers[count] = apart, count
            count += apart > 0  # Copies say nothing of the spread.
    if count == 0:
        return kernel
    rank = max(1, int(np.ceil(kernel.quantile * count)))
    gamma = kernel.gamma / (2 * select(gram.pair_distances, gram.pair_numbers, count, rank))
    return Kernel(kernel.kind, gamma, kernel.degree, kernel.coef0, 0.0)


@inner
def use_kernel(kernel: Kernel, gram: Gram, shape: Shape, size: int) -> None:
    """Start the kernel matrix of the block's first `size` rows."""
    clear(gram.kernel_rows, size)
    # The cache is empty, so it can hold each row's product with itself for a moment.
    own = gram.kernel_rows.values[:size]
    for t in range(size):
        is_needed = gram.rows.n_sparse and kernel.kind < RBF
        own[t] = gram.block.sparse_norms[t] / shape.unit**2.0 if is_needed else 0.0
    for c in range(0 if kernel.kind >= RBF else shape.width):
        column = gram.block.values[c * shape.height :]
        for t in range(size):
            own[t] += column[t] * column[t]
    apply_kernel(kernel, shape.unit, own, gram.diagonal[:size])


@inner
def fetch(kernel: Kernel, gram: Gram, shape: Shape, size: int, row: int) -> int:
    """Where a row of the kernel matrix starts in `gram.kernel_rows.values`, until the next call."""
    length = round_up(size, ROW_GROUP)
    if gram.kernel_rows.ledger[0, row] >= 0:
        return int(gram.kernel_rows.ledger[0, row]) * length
    is_known = gram.product_rows.ledger[0, row] >= 0
    if not is_known:
        _claim(gram.product_rows, row, shape.height)
    start = gram.product_rows.ledger[0, row] * shape.height
    products = gram.product_rows.values[start : start + shape.height]
    if not is_known:
        member = int(gram.block.members[row])
        compare(kernel.kind, gram.rows, gram.block, shape, gram.rows, member, products)
    start = _claim(gram.kernel_rows, row, length) * length
    apply_kernel(kernel, shape.unit, products, gram.kernel_rows.values[start : start + length])
    return int(start)

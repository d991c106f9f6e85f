"""Distances and dot products between a few points and many float32 rows, in SIMD registers.

The rows are stored in panels of `PANEL_ROWS`, each column-major, as BLAS packs its operands: see
`panel_index`. A tile, one panel against a few points, keeps all its sums in registers.

BLAS itself is not used, because its rounding depends on the shape of the batch. Here every pair's
terms are added in column order, whatever else is in the tile. The tiles are written in LLVM's own
language, since Numba cannot keep an array of sums in registers.
"""

from typing import Any, Literal

import numpy as np
from llvmlite import ir

from localsvm._engine.jit import for_range, inner, intrinsic, targets_avx512
from localsvm._typing import Floats, Ints, Longs, Singles

#: Rows are padded to whole panels.
PANEL_ROWS = 32
#: The points of a tile, and the rows that it takes at once. Each point's sums take two registers,
#: and the operands three more, of AVX-512's 32 or AVX2's 16. A sum that spills halves the speed.
TILE_POINTS, _TILE_ROWS = (8, 32) if targets_avx512() else (6, 16)
#: The queries whose terms `sum_terms_of_queries` adds up together.
QUERY_LANES = 16
#: `pack_square` transposes this many rows and columns at once.
SQUARE_SIZE = 16

_INT = ir.IntType(32)
_CACHE_LINE_VALUES = 16


def _broadcast(builder: ir.IRBuilder, scalar: ir.Value, count: int) -> ir.Value:
    first = builder.insert_element(ir.VectorType(scalar.type, count)(None), scalar, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, count)(None))


def _vector_at(builder: ir.IRBuilder, array: ir.Value, index: ir.Value, kind: ir.Type) -> ir.Value:
    """A pointer to the vector of this type that starts at `array[index]`."""
    return builder.bitcast(builder.gep(array, [index]), kind.as_pointer())


def _add_product(builder: ir.IRBuilder, total: ir.Value, a: ir.Value, b: ir.Value) -> None:
    """Add a · b to the vector at the pointer `total`, fused if the processor can."""
    name = f"llvm.fmuladd.v{a.type.count}{a.type.element.intrinsic_name}"
    function = builder.module.declare_intrinsic(name, fnty=ir.FunctionType(a.type, [a.type] * 3))
    builder.store(builder.call(function, [a, b, builder.load(total)]), total)


def _add_absolute(builder: ir.IRBuilder, total: ir.Value, a: ir.Value) -> None:
    """Add |a| to the vector at the pointer `total`."""
    name = f"llvm.fabs.v{a.type.count}{a.type.element.intrinsic_name}"
    function = builder.module.declare_intrinsic(name, fnty=ir.FunctionType(a.type, [a.type]))
    builder.store(builder.fadd(builder.load(total), builder.call(function, [a])), total)


def _make_sum(builder: ir.IRBuilder, initial: ir.Value) -> ir.Value:
    """A pointer to a variable that starts as `initial`. LLVM keeps it in registers."""
    with builder.goto_entry_block():
        total = builder.alloca(initial.type)
    builder.store(initial, total)
    return total


def _prefetch(builder: ir.IRBuilder, array: ir.Value, index: ir.Value) -> None:
    """Start to load `array[index]` into the second-level cache. The index may be out of range."""
    pointer = ir.IntType(8).as_pointer()
    kind = ir.FunctionType(ir.VoidType(), [pointer, _INT, _INT, _INT])
    address = builder.bitcast(builder.gep(array, [index]), pointer)
    function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    builder.call(function, [address, _INT(0), _INT(2), _INT(1)])


def _make_tile(n_points: int, term: Literal["product", "square", "absolute"]) -> Any:
    """An intrinsic `tile(panel, points, stride, n_columns, initial, out, starts)`.

    `panel` is (n_columns, PANEL_ROWS) and `points` is (n_points, stride), both flattened. For
    each point p it writes `PANEL_ROWS` sums, which begin at `initial`, to `out[starts[p] :]`. Their
    terms are products, or squared or absolute differences. With one point, `starts` is a number.
    """

    n_rows = _TILE_ROWS if n_points > 1 else PANEL_ROWS
    vector = ir.VectorType(ir.FloatType(), n_rows)

    def generate_rows(builder: ir.IRBuilder, first_row: int, *arguments: Any) -> None:
        panel, points, stride, n_columns, initial, out, starts = arguments
        long, initial = n_columns.type, builder.fptrunc(initial, ir.FloatType())
        panel, out = (builder.gep(array, [long(first_row)]) for array in (panel, out))
        sums = [_make_sum(builder, _broadcast(builder, initial, n_rows)) for _ in range(n_points)]
        with for_range(builder, n_columns) as loop:
            first = builder.mul(loop.index, long(PANEL_ROWS))
            column = builder.load(_vector_at(builder, panel, first, vector), align=4)
            if n_points > 1:  # The next panel arrives while this one is multiplied.
                for row in range(0, n_rows, _CACHE_LINE_VALUES):
                    ahead = builder.add(builder.mul(n_columns, long(PANEL_ROWS)), long(row))
                    _prefetch(builder, panel, builder.add(first, ahead))
            for p, total in enumerate(sums):
                index = builder.add(builder.mul(stride, long(p)), loop.index)
                value = _broadcast(builder, builder.load(builder.gep(points, [index])), n_rows)
                if term == "product":
                    _add_product(builder, total, column, value)
                elif term == "square":
                    _add_product(builder, total, *[builder.fsub(column, value)] * 2)
                else:
                    _add_absolute(builder, total, builder.fsub(column, value))
        for p, total in enumerate(sums):
            start = builder.load(builder.gep(starts, [long(p)])) if n_points > 1 else starts
            builder.store(builder.load(total), _vector_at(builder, out, start, vector), align=4)

    def generate(builder: ir.IRBuilder, *arguments: Any) -> None:
        for first_row in range(0, PANEL_ROWS, n_rows):
            generate_rows(builder, first_row, *arguments)

    def twin(
        panel: Singles,
        points: Singles,
        stride: int,
        n_columns: int,
        initial: float,
        out: Singles,
        starts: Any,
    ) -> None:
        columns = panel[: n_columns * PANEL_ROWS].reshape(n_columns, PANEL_ROWS)
        for p in range(n_points):
            point, start = points[p * stride :][:n_columns, None], np.atleast_1d(starts)[p]
            power = 2 if term == "square" else 1
            terms = columns * point if term == "product" else abs(columns - point) ** power
            out[start : start + PANEL_ROWS] = initial + terms.sum(axis=0)

    return intrinsic(generate, twin)


prefetch = intrinsic(_prefetch)
_distance_tile = _make_tile(1, "square")
_l1_tile = _make_tile(1, "absolute")
_full_l1_tile = _make_tile(TILE_POINTS, "absolute")
_product_tile = _make_tile(1, "product")
_full_product_tile = _make_tile(TILE_POINTS, "product")


def _sum_terms(values: Singles, indices: Ints, coefficients: Floats, _: int, out: Floats) -> None:
    """For each lane of `values`, (n_support, QUERY_LANES), add up a machine's terms in `out`."""
    out[:] = coefficients @ values[indices]


def _generate_sum_terms(builder: ir.IRBuilder, *arguments: Any) -> None:
    values, indices, coefficients, n_terms, out = arguments
    singles, doubles = (
        ir.VectorType(kind, QUERY_LANES) for kind in (ir.FloatType(), ir.DoubleType())
    )
    long, total = n_terms.type, _make_sum(builder, doubles(None))
    with for_range(builder, n_terms) as loop:
        index = builder.sext(builder.load(builder.gep(indices, [loop.index])), long)
        line = _vector_at(builder, values, builder.mul(index, long(QUERY_LANES)), singles)
        coefficient = builder.load(builder.gep(coefficients, [loop.index]))
        widened = builder.fpext(builder.load(line, align=4), doubles)
        _add_product(builder, total, widened, _broadcast(builder, coefficient, QUERY_LANES))
    builder.store(builder.load(total), _vector_at(builder, out, long(0), doubles), align=8)


#: Its fourth argument is the number of terms.
sum_terms_of_queries = intrinsic(_generate_sum_terms, _sum_terms)


def _pack_square(
    dense: Floats, width: int, rows: Ints, first: int, center: Floats, factor: float, out: Singles
) -> None:
    """Centre and scale a square of `dense`, (n, width), and write it into a panel, at `out`."""
    columns = slice(first, first + SQUARE_SIZE)
    for c, column in enumerate(((dense[rows[:SQUARE_SIZE], columns] - center[columns]) * factor).T):
        out[c * PANEL_ROWS :][:SQUARE_SIZE] = column


def _generate_pack_square(builder: ir.IRBuilder, *arguments: Any) -> None:
    dense, width, rows, first, center, factor, out = arguments
    n, long = SQUARE_SIZE, width.type
    singles, doubles = ir.VectorType(ir.FloatType(), n), ir.VectorType(ir.DoubleType(), n)
    origin, lines = builder.load(_vector_at(builder, center, first, doubles), align=8), []
    for t in range(n):
        row = builder.sext(builder.load(builder.gep(rows, [long(t)])), long)
        start = builder.add(builder.mul(row, width), first)
        line = builder.fsub(
            builder.load(_vector_at(builder, dense, start, doubles), align=8), origin
        )
        lines.append(builder.fptrunc(builder.fmul(line, _broadcast(builder, factor, n)), singles))
    # To interleave line t with line t + n/2, log2(n) times over, transposes the square.
    halves = [[at + t // 2 + t % 2 * n for t in range(n)] for at in (0, n // 2)]
    for _ in range(n.bit_length() - 1):
        lines = [
            builder.shuffle_vector(lines[t], lines[t + n // 2], ir.VectorType(_INT, n)(half))
            for t in range(n // 2)
            for half in halves
        ]
    for c, column in enumerate(lines):
        builder.store(column, _vector_at(builder, out, long(c * PANEL_ROWS), singles), align=4)


pack_square = intrinsic(_generate_pack_square, _pack_square)


@inner
def round_up(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple


@inner
def panel_index(row: int, n_columns: int) -> int:
    """Where a row's first column is stored. Each further one is `PANEL_ROWS` later."""
    return (row - row % PANEL_ROWS) * n_columns + row % PANEL_ROWS


@inner
def squared_distances_to(
    panels: Singles, point: Singles, n_columns: int, offset: float, out: Singles
) -> None:
    """Write each row's squared distance to `point`, plus `offset`, to `out`, (n_padded,)."""
    for t in range(0, len(out), PANEL_ROWS):
        _distance_tile((panels[t * n_columns :], point, n_columns, n_columns, offset, out, t))


@inner
def compare_with_points(
    is_l1: bool,
    panels: Singles,
    n_rows: int,
    points: Singles,
    stride: int,
    n_columns: int,
    out: Singles,
    starts: Longs,
) -> None:
    """Write point p's dot products with `n_rows` rows, whole panels, to `out[starts[p] :]`.

    If `is_l1`, write its L1 distances instead. `points` is (len(starts), stride), flattened, of
    which the first `n_columns` count. A panel stays in cache for all points.
    """
    n_points = len(starts)
    for t in range(0, n_rows, PANEL_ROWS):
        panel, part, p = panels[t * n_columns :], out[t:], 0
        while p < n_points:
            if n_points >= TILE_POINTS and n_points - p > 1:
                # To repeat a few points of the tile before is quicker than to take the rest singly.
                p = min(p, n_points - TILE_POINTS)
                full_tile = (panel, points[p * stride :], stride, n_columns, 0.0, part, starts[p:])
                if is_l1:
                    _full_l1_tile(full_tile)
                else:
                    _full_product_tile(full_tile)
                p += TILE_POINTS
            else:
                tile = (panel, points[p * stride :], stride, n_columns, 0.0, part, starts[p])
                if is_l1:
                    _l1_tile(tile)
                else:
                    _product_tile(tile)
                p += 1

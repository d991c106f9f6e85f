"""A stand-in for an array, which records the ONNX operators that would compute it.

It takes NumPy's operators and common functions, so a formula that is written once serves both
prediction and export.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

_serials = count()


@dataclass(eq=False)
class Node:
    op: str
    inputs: Sequence["Tensor"]
    attributes: dict[str, Any]
    n_outputs: int = 1
    #: Shared by the nodes of one loop's body. Whatever does not vary in it stays outside.
    loop: object = None
    #: Later than that of any input.
    serial: int = field(default_factory=_serials.__next__)


# As `Any`, it lets a tensor pass where type checkers expect an array.
_Operators: Any = NDArrayOperatorsMixin


class Tensor(_Operators):
    """An output of a node. The other operand is cast to its dtype."""

    #: Known only after `of_width`.
    shape: tuple[None, int]

    def __init__(self, node: Node, dtype: DTypeLike, position: int = 0) -> None:
        self.node, self.dtype, self.position = node, np.dtype(dtype), position

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **_: Any) -> Any:
        name = ufunc.__name__
        if name in _FORMULAS:
            return _FORMULAS[name](*operands)
        if name in _TESTS:
            return apply(_TESTS[name], *alike(*operands), dtype=bool)
        return apply(_ARITHMETIC[name], *alike(*operands))

    if TYPE_CHECKING:  # Else they would go by the other operand.

        def _operator(self, other: Any) -> Any: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _operator
        __truediv__ = __floordiv__ = __eq__ = __lt__ = __gt__ = __ge__ = _operator

    def dot(self, vector: Any) -> "Tensor":
        """(n_rows,) ONNX Runtime 1.21 cannot multiply a matrix of no rows by a plain vector."""
        return apply("MatMul", self, constant(vector, self.dtype).unsqueeze(1))[..., 0]

    def __bool__(self) -> bool:
        raise TypeError("A graph cannot branch on its values.")

    def __getitem__(self, index: Any) -> "Tensor":
        """Rows by their numbers or a slice; after `...`, the same of the last axis."""
        axis = 0
        if isinstance(index, tuple):
            assert index[0] is ...
            axis, index = -1, index[1]
        if not isinstance(index, slice):
            return apply("Gather", self, index, axis=axis)
        bounds = (index.start, 0), (index.stop, np.iinfo(np.int64).max)
        start, stop = (_as_list(default if at is None else at) for at, default in bounds)
        return apply("Slice", self, start, stop, [axis])

    @property
    def n_rows(self) -> "Tensor":
        """(1,)"""
        return apply("Shape", self, end=1, dtype=np.int64)

    @property
    def T(self) -> "Tensor":
        return apply("Transpose", self, perm=[1, 0])

    def of_width(self, width: int) -> "Tensor":
        """The same, for code that asks a matrix for its `shape`."""
        known = Tensor(self.node, self.dtype, self.position)
        known.shape = (None, width)
        return known

    def astype(self, dtype: DTypeLike) -> "Tensor":
        if self.dtype == dtype:
            return self
        return apply("Cast", self, to=np.dtype(dtype), dtype=dtype)

    def reshape(self, *sizes: Any) -> "Tensor":
        """A size is a number, or a tensor of shape (1,)."""
        return apply("Reshape", self, as_shape(*sizes), allowzero=int(-1 not in _fixed(sizes)))

    def unsqueeze(self, axis: int) -> "Tensor":
        return apply("Unsqueeze", self, [axis])

    def clip(self, low: Any, high: Any) -> Any:
        return np.minimum(np.maximum(self, low), high)

    def sum(self, axis: int, keepdims: bool = False) -> "Tensor":
        return apply("ReduceSum", self, [axis], keepdims=int(keepdims))

    def min(self, axis: int, keepdims: bool = False) -> "Tensor":
        return apply("ReduceMin", self, [axis], keepdims=int(keepdims))

    def argmax(self, axis: int) -> "Tensor":
        return apply("ArgMax", self, axis=axis, keepdims=0, dtype=np.int64)


def apply(op: str, *inputs: Any, dtype: DTypeLike | None = None, **attributes: Any) -> Tensor:
    """An ONNX operator's result, by default of its first input's dtype."""
    node = _make_node(op, inputs, attributes, 1)
    return Tensor(node, node.inputs[0].dtype if dtype is None else dtype)


def apply_many(
    op: str, dtypes: Sequence[DTypeLike], *inputs: Any, **attributes: Any
) -> list[Tensor]:
    """As `apply`, for an operator with an output of each of these dtypes."""
    node = _make_node(op, inputs, attributes, len(dtypes))
    return [Tensor(node, dtype, position) for position, dtype in enumerate(dtypes)]


def constant(value: Any, dtype: DTypeLike | None = None) -> Tensor:
    if isinstance(value, Tensor):
        return value if dtype is None else value.astype(dtype)
    array = np.array(value, dtype)
    return Tensor(Node("Constant", [], {"value": array}), array.dtype)


def graph_input(name: str, dtype: DTypeLike, width: int) -> Tensor:
    """(n_rows, width)"""
    return Tensor(Node("Input", [], {"name": name, "width": width}), dtype)


def alike(*operands: Any) -> list[Tensor]:
    """All with the dtype of the first tensor among them."""
    dtype = next((each.dtype for each in operands if isinstance(each, Tensor)), None)
    return [constant(each, dtype) for each in operands]


def as_shape(*sizes: Any) -> Tensor:
    if len(_fixed(sizes)) == len(sizes):
        return constant(sizes, np.int64)
    return apply("Concat", *map(_as_list, sizes), axis=0)


def _fixed(sizes: Sequence[Any]) -> list[int]:
    return [size for size in sizes if not isinstance(size, Tensor)]


def _as_list(number: Any) -> Tensor:
    return number if isinstance(number, Tensor) else constant([number], np.int64)


def _make_node(op: str, inputs: Sequence[Any], attributes: dict[str, Any], n_outputs: int) -> Node:
    tensors = [constant(each) for each in inputs]
    loop = next((each.node.loop for each in tensors if each.node.loop), None)
    return Node(op, tensors, attributes, n_outputs, loop)


_ARITHMETIC = {
    "absolute": "Abs",
    "add": "Add",
    "bitwise_and": "And",
    "bitwise_or": "Or",
    "divide": "Div",
    "exp": "Exp",
    "floor": "Floor",
    "floor_divide": "Div",  # Of integers that are not negative.
    "invert": "Not",
    "log": "Log",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "negative": "Neg",
    "power": "Pow",
    "remainder": "Mod",  # Of integers.
    "rint": "Round",
    "sign": "Sign",
    "sqrt": "Sqrt",
    "subtract": "Sub",
    "tanh": "Tanh",
}
_TESTS = {
    "equal": "Equal",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "isinf": "IsInf",
    "isnan": "IsNaN",
    "less": "Less",
}
#: ONNX lacks these, or ONNX Runtime has them only in float32.
_FORMULAS: dict[str, Callable[..., Any]] = {
    "arcsinh": lambda x: np.sign(x) * np.log(abs(x) + np.sqrt(x * x + 1)),
    "expm1": lambda x: np.tanh(x / 2) * (np.exp(x) + 1),
    "hypot": lambda a, b: np.sqrt(a * a + b * b),
    "logaddexp": lambda a, b: np.maximum(a, b) + np.log(1 + np.exp(-abs(a - b))),
    "sinh": lambda x: (np.exp(x) - np.exp(-x)) / 2,
    "square": lambda x: x * x,
}

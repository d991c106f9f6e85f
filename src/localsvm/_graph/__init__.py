"""Records what NumPy code does to a `Tensor`, and writes that as an ONNX graph."""

from localsvm._graph.constants import MAX_CELLS, compact
from localsvm._graph.operations import (
    concat,
    in_chunks,
    in_groups,
    log_softmax,
    look_up,
    softmax,
    top_k,
    where,
)
from localsvm._graph.proto import OPSET, make_model, write_nodes
from localsvm._graph.tensor import Tensor, apply, apply_many, constant, graph_input

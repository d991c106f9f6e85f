"""Writes tensors' nodes as ONNX. Only this file needs the package `onnx`, and only when called."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from localsvm._graph.tensor import Node, Tensor
from localsvm.errors import LocalSVMError

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto, TensorProto

#: The oldest sets that have `StringSplit`, and trees in double precision.
OPSET, _ML_OPSET, _IR_VERSION = 20, 5, 10
_ML_DOMAIN, _ML_OPS = "ai.onnx.ml", ("LabelEncoder", "TreeEnsemble")


def make_model(
    inputs: Sequence[Tensor],
    outputs: Mapping[str, tuple[Tensor, Sequence[int]]],
    metadata: Mapping[str, str],
) -> "ModelProto":
    """Each output comes with the shape of one row."""
    if not find_spec("onnx"):
        raise LocalSVMError(
            'Exporting needs the extra `onnx`. In a clone of localsvm, run: pip install ".[onnx]"'
        )
    from onnx import helper

    names = [each.node.attributes["name"] for each in inputs]
    prefix = "_"
    while any(name.startswith(prefix) for name in names):
        prefix += "_"
    nodes, constants = write_nodes({name: each for name, (each, _) in outputs.items()}, prefix)
    graph = helper.make_graph(
        nodes,
        "localsvm",
        [
            _declare(name, each, ["rows", each.node.attributes["width"]])
            for name, each in zip(names, inputs, strict=True)
        ],
        [_declare(name, each, ["rows", *shape]) for name, (each, shape) in outputs.items()],
        constants,
    )
    opsets = [helper.make_opsetid("", OPSET)]
    if any(node.domain for node in nodes):
        opsets.append(helper.make_opsetid(_ML_DOMAIN, _ML_OPSET))
    model = helper.make_model(
        graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="localsvm"
    )
    helper.set_model_props(model, dict(metadata))
    return model


def write_nodes(
    outputs: Mapping[str, Tensor], prefix: str
) -> tuple[list["NodeProto"], list["TensorProto"]]:
    """The nodes and the constants that these outputs need. Other names start with `prefix`."""
    from onnx import helper, numpy_helper

    names: dict[Node, list[str]] = {}
    by_loop: dict[object, list[NodeProto]] = defaultdict(list)
    constants: list[TensorProto] = []
    # What is computed twice is written once.
    names_by_content: dict[Any, list[str]] = {}

    def name_of(tensor: Tensor) -> str:
        return names[tensor.node][tensor.position]

    def write_attribute(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return numpy_helper.from_array(value)
        if isinstance(value, np.dtype):
            return helper.np_dtype_to_tensor_dtype(value)
        if isinstance(value, tuple):
            lines = [_declare(name_of(each), each, None) for each in value[0]]
            results = [_declare(name_of(each), each, [None, None]) for each in value[1]]
            return helper.make_graph(by_loop[value[0][0].node.loop], "body", lines, results)
        return value

    for number, node in enumerate(_list_nodes(list(outputs.values()))):
        names[node] = [f"{prefix}{number}.{at}" for at in range(node.n_outputs)]
        if node.op == "Input":
            names[node] = [node.attributes["name"]]
        if node.op in ("Input", "Line"):
            continue
        attributes = {name: write_attribute(value) for name, value in node.attributes.items()}
        domain = _ML_DOMAIN if node.op in _ML_OPS else ""
        sources = [name_of(each) for each in node.inputs]
        written = helper.make_node(node.op, sources, [], domain=domain, **attributes)
        content = hashlib.sha256(written.SerializeToString()).digest()
        if content in names_by_content:
            names[node] = names_by_content[content]
            continue
        names_by_content[content] = names[node]
        if node.op == "Constant":
            constants.append(attributes["value"])
            constants[-1].name = names[node][0]
        else:
            written.output.extend(names[node])
            by_loop[node.loop].append(written)
    named = [helper.make_node("Identity", [name_of(t)], [name]) for name, t in outputs.items()]
    return by_loop[None] + named, constants


def _list_nodes(outputs: list[Tensor]) -> list[Node]:
    """All that lead to these, each after its inputs."""
    found, waiting = set[Node](), outputs
    while waiting:
        node = waiting.pop().node
        if node not in found:
            found.add(node)
            lines, results = node.attributes.get("body", ([], []))
            waiting += [*node.inputs, *lines, *results]
    return sorted(found, key=lambda node: node.serial)


def _declare(name: str, tensor: Tensor, shape: Any) -> Any:
    from onnx import helper

    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(tensor.dtype), shape)

"""The methods by which skl2onnx finds out how to convert an estimator that it does not know."""

from collections.abc import Callable
from typing import Any

import numpy as np

from localsvm._graph import OPSET, Tensor, apply, graph_input, write_nodes
from localsvm.errors import InputError


class Skl2OnnxHooks:
    """For a model of a matrix. Its outputs are those that skl2onnx gives scikit-learn's SVMs."""

    n_features_in_: int

    def onnx_parser(self) -> Callable[..., Any]:
        """Tell skl2onnx the outputs. Only it calls this.

        Returns
        -------
        callable
        """

        def declare(scope: Any, inputs: Any) -> list[Any]:
            from skl2onnx.common import data_types

            types = {
                "b": data_types.BooleanTensorType,
                "i": data_types.Int64TensorType,
                "O": data_types.StringTensorType,
                "f": type(inputs[0].type),
            }
            return [
                scope.declare_local_variable(name, types[each.dtype.kind](shape))
                for name, (each, shape) in self._convert(inputs[0]).items()
            ]

        return declare

    def onnx_shape_calculator(self) -> Callable[[Any], None]:
        """Tell skl2onnx that the outputs have their shapes already. Only it calls this.

        Returns
        -------
        callable
        """
        return lambda operator: None

    def onnx_converter(self) -> Callable[..., None]:
        """Give skl2onnx the nodes. Only it calls this.

        Returns
        -------
        callable
        """
        return self._add_nodes

    def _export(self, X: Any, coverage: float) -> dict[str, Tensor]:
        raise NotImplementedError

    def _add_nodes(self, scope: Any, operator: Any, container: Any) -> None:
        from onnx.helper import get_attribute_value

        if container.target_opset < OPSET:
            raise InputError(f"{type(self).__name__} needs a target_opset of at least {OPSET}.")
        tensors = [each for each, _ in self._convert(operator.inputs[0]).values()]
        outputs = dict(zip(operator.output_full_names, tensors, strict=True))
        nodes, constants = write_nodes(outputs, scope.get_unique_variable_name("localsvm") + "/")
        container.initializers.extend(constants)
        for node in nodes:
            attributes = {each.name: get_attribute_value(each) for each in node.attribute}
            container.add_node(node.op_type, [*node.input], [*node.output], **attributes)

    def _convert(self, given: Any) -> dict[str, tuple[Tensor, list[int | None]]]:
        """Each output and its shape. Numbers have the precision of the variable `given`."""
        from skl2onnx.common.data_types import DoubleTensorType

        dtype = np.float64 if isinstance(given.type, DoubleTensorType) else np.float32
        X = graph_input(given.full_name, dtype, self.n_features_in_)
        outputs = self._export(apply("Cast", X, to=np.dtype(float), dtype=float), 0.9)
        if "prediction" in outputs:
            return {"variable": (outputs["prediction"].astype(dtype).unsqueeze(1), [None, 1])}
        name = "probabilities" if "probabilities" in outputs else "scores"
        scores = apply("Flatten", outputs[name].astype(dtype), axis=1)
        label = outputs["label"]
        label = label.astype(dtype) if label.dtype.kind == "f" else label
        return {"label": (label, [None]), name: (scores, [None, None])}

"""The fitted attributes of scikit-learn's SVMs, for an estimator that may be one exact SVM."""

from typing import Any

import numpy as np
from scipy import sparse

from localsvm._core import (
    Dataset,
    LinearModel,
    LocalFit,
    LocalPredictor,
    SupportVectors,
    support_by_class,
)
from localsvm._engine import LINEAR
from localsvm._estimators.matrix_model import MatrixModel
from localsvm._estimators.skl2onnx_hooks import Skl2OnnxHooks
from localsvm._graph import Tensor
from localsvm._typing import Floats, Ints


class ExactAttributes(Skl2OnnxHooks, MatrixModel):
    """As in scikit-learn, the matrices are sparse if X was."""

    _predictor: LocalPredictor
    _vectors: SupportVectors | None = None

    @property
    def coef_(self) -> Any:
        """(n_machines, n_features) The weights of the columns, under the linear kernel."""
        self._require_exact("coef_")
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available with kernel='linear'.")
        weights = self._predictor.layout.restore(self._linear_model().weights.T)
        return self._like_input(self._factor * weights)

    @property
    def intercept_(self) -> Floats:
        """(n_machines,) The constants of the decision functions."""
        self._require_exact("intercept_")
        is_linear = self._predictor.kernel.kind == LINEAR
        biases = (self._linear_model() if is_linear else self._predictor.models).biases
        if self._task.is_regression:
            return self._task.decode(biases[:, None])
        return self._factor * biases

    @property
    def dual_coef_(self) -> Any:
        """(n_classes - 1, n_support) The support vectors' signed coefficients."""
        coefficients = self._require_vectors("dual_coef_").coefficients(self._predictor)
        return self._like_input(coefficients * self._factor)

    @property
    def support_vectors_(self) -> Any:
        """(n_support, n_features) The rows `support_`; empty under a given kernel."""
        vectors = self._require_vectors("support_vectors_")
        if self._given_kernel is not None:
            return np.zeros((0, 0))
        return self._like_input(vectors.vectors(self._predictor))

    @property
    def n_support_(self) -> Ints:
        """(n_classes,) The number of support vectors of each class."""
        return self._require_vectors("n_support_").counts

    def _keep_solution(self, data: Dataset, fit: LocalFit, *, with_vectors: bool = True) -> None:
        self.support_ = data.input_rows[support_by_class(data, fit)]
        self._vectors = SupportVectors.of(data, fit) if with_vectors else None

    def _export_scores(self, X: Tensor, n_blend: int) -> Any:
        """A graph cannot refuse a row with NaN or infinity, so all its scores are NaN."""
        scores = self._predictor.export(self._predictor.layout.export(X), n_blend)
        return scores + 0 * X.sum(axis=1, keepdims=True)

    def _require_exact(self, what: str) -> None:
        self._check_fitted()

    def _require_vectors(self, name: str) -> SupportVectors:
        self._require_exact(name)
        if self._vectors is None:
            raise AttributeError(
                f"This model did not keep its support vectors, which {name} needs: it is a large "
                'linear one, or from an earlier release. Fit it again with cover="exact".'
            )
        return self._vectors

    def _linear_model(self) -> LinearModel:
        model = self._predictor.global_model
        return model if isinstance(model, LinearModel) else LinearModel.of(self._predictor)

    @property
    def _factor(self) -> float:
        """From the engine's outputs to the user's. It favours the first of two classes."""
        return -1.0 if self._task.n_classes == 2 else self._task.scale

    def _like_input(self, matrix: sparse.csr_array) -> Any:
        return sparse.csr_matrix(matrix) if self._was_sparse else matrix.toarray()

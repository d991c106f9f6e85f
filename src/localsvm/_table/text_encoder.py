"""Free text as a feature: a linear model of its hashed words gives a few scores."""

from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
from scipy import sparse
from sklearn.linear_model import ridge_regression

from localsvm._table.sparse_columns import take_columns
from localsvm._table.target_encoding import FoldTargets
from localsvm._typing import Floats, Longs
from localsvm.errors import InputError

#: Each class that gets a score costs a regression and an output column.
MAX_TEXT_SCORES = 100
#: The words and pairs of words that are kept: the commonest, of those in at least two rows.
_MAX_TERMS = 50_000
#: The ridge penalty and its solver's tolerance. The score is only a feature, so both are rough.
_ALPHA, _TOL = 3.0, 0.01
#: Each fold costs a fit.
_N_FOLDS = 5
#: This gives the logarithm of the number of words about the spread of a scaled number.
_LENGTH_SCALE = 0.25


class TextEncoder(NamedTuple):
    """Gives a text's length, and its score for each target by ridge regression on TF-IDF."""

    #: (n_terms,) each: the hashes that are kept, ascending, and their inverse document frequencies.
    buckets: Longs
    idf: Floats
    #: (n_terms + 1, n_targets) The last row is the intercept.
    coefficients: Floats

    @classmethod
    def fit(cls, counts: Any, targets: Floats | None, weights: Floats) -> Self:
        """`counts` comes from `count_terms`, and `targets` is (n_targets, n_rows) or None."""
        buckets, n_rows_with = np.unique(counts.indices, return_counts=True)
        commonest = np.argsort(-n_rows_with, kind="stable")[:_MAX_TERMS]
        kept = np.sort(commonest[n_rows_with[commonest] > 1])
        idf = 1 + np.log((1 + counts.shape[0]) / (1 + n_rows_with[kept]))
        # Without labels, a random projection keeps texts with the same words near each other.
        projection = np.random.default_rng(0).normal(size=(len(kept) + 1, 8)) / 8**0.5
        encoder = cls(buckets[kept].astype(np.int64), idf, projection)
        if targets is None:
            return encoder
        coefficients = _regress(encoder._weigh(counts), _center(targets), weights)
        return encoder._replace(coefficients=coefficients)

    @property
    def width(self) -> int:
        return 1 + int(self.coefficients.shape[1])

    def encode(self, counts: Any, fold_targets: FoldTargets | None) -> Floats:
        """(n_rows, width) With `fold_targets`, a row is scored from the labels of other folds."""
        tf_idf = self._weigh(counts)
        if fold_targets is None:
            scores = tf_idf @ self.coefficients[:-1] + self.coefficients[-1]
        else:
            targets, weights = _center(fold_targets.targets), fold_targets.weights
            scores = np.zeros(targets.shape)
            for inside, others in fold_targets.list_folds(_N_FOLDS):
                coefficients = _regress(tf_idf[others], targets[others], weights[others])
                scores[inside] = tf_idf[inside] @ coefficients[:-1] + coefficients[-1]
        return np.column_stack([_LENGTH_SCALE * np.log1p(counts.sum(axis=1)), scores])

    def export(self, _table: object, name: str) -> NoReturn:
        raise InputError(
            f"The model reads free text in column {name!r}, and ONNX cannot find its words as "
            "localsvm does. Fit it without that column, or serve it from Python."
        )

    def suffixes(self, _column: object) -> list[str]:
        """What follows the column's name in the name of each output column."""
        return [" length", *(f" score {number}" for number in range(self.width - 1))]

    def _weigh(self, counts: Any) -> Any:
        matrix = take_columns(counts, self.buckets)
        matrix.data = (1 + np.log(matrix.data)) * self.idf[matrix.indices]
        norms = np.sqrt(matrix.power(2).sum(axis=1))
        matrix.data /= np.repeat(norms, np.diff(matrix.indptr))
        return matrix


def _center(targets: Floats) -> Floats:
    """(n_rows, n_targets) With a deviation of 1, so that a rare class's score is not tiny."""
    return np.asarray((targets.T - targets.mean(axis=1)) / np.maximum(targets.std(axis=1), 1e-9))


def _regress(tf_idf: Any, targets: Floats, weights: Floats) -> Floats:
    """The coefficients, (n_terms + 1, n_targets). The intercept's column of ones is last."""
    if not tf_idf.nnz:
        return np.zeros((tf_idf.shape[1] + 1, targets.shape[1]))
    # Small ones keep the problem well conditioned, and many rows still outweigh their penalty.
    ones = 0.2
    design = sparse.hstack([tf_idf, np.full((tf_idf.shape[0], 1), ones)], format="csr")
    found = ridge_regression(
        design,
        targets,
        _ALPHA,
        sample_weight=weights if np.ptp(weights) else None,
        solver="lsqr",
        tol=_TOL,
    )
    coefficients = np.array(found.reshape(targets.shape[1], -1).T)
    coefficients[-1] *= ones
    return coefficients

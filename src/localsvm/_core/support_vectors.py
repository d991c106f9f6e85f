"""An exact SVM's dual solution, in the order and the shapes in which scikit-learn shows it."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from localsvm._core.dataset import Dataset
from localsvm._core.fitting import LocalFit
from localsvm._core.predictor import LocalPredictor
from localsvm._engine import Rows, all_machines, select_rows
from localsvm._typing import Floats, Ints, Longs


class SupportVectors(NamedTuple):
    """What leads from a model's support to the input rows, in the order of `support_by_class`."""

    #: (n_vectors,) each: an input row's place in the support, and its share of that coefficient.
    #: Copies of a row were trained as one, and share it by their weights.
    places: Longs
    shares: Floats
    #: (n_classes,)
    counts: Ints
    #: The support's coefficients and rows, if the predictor holds only weights.
    terms: sparse.csr_array | None
    rows: Rows | None

    @classmethod
    def of(cls, data: Dataset, fit: LocalFit) -> Self:
        inputs = support_by_class(data, fit)
        samples, places = data.sample_of_input[inputs], np.empty(len(data.sample_weight), np.int64)
        places[fit.support] = np.arange(len(fit.support))
        shares = data.input_weights[inputs] / data.sample_weight[samples]
        counts = np.bincount(data.samples.labels[samples], minlength=data.task.n_classes)
        rows = None
        if fit.terms is not None:
            # A model file cannot hold a matrix without rows, so one more is kept.
            rows = select_rows(data.rows, np.append(data.samples.rows[fit.support], 0))
        return cls(places[samples], shares, counts.astype(np.int32), fit.terms, rows)

    def vectors(self, predictor: LocalPredictor) -> sparse.csr_array:
        """(n_vectors, n_features)"""
        if self.rows is None:
            rows = select_rows(predictor.rows, predictor.models.support[self.places])
        else:
            rows = select_rows(self.rows, self.places)
        return predictor.layout.restore_rows(rows)

    def coefficients(self, predictor: LocalPredictor) -> sparse.csr_array:
        """(n_classes − 1, n_vectors) Each vector's against the other classes in turn.

        Against the rest, there is a line for each machine.
        """
        terms = predictor.models.terms_of(0) if self.terms is None else self.terms
        found = terms[:, self.places].tocoo()
        lines, n_lines = found.row, terms.shape[0]
        if not predictor.scheme.one_vs_rest:
            labels = np.repeat(np.arange(len(self.counts)), self.counts)
            first, second = all_machines(predictor.scheme)[lines].T
            lines = np.where(labels[found.col] == first, second - 1, first)
            n_lines = len(self.counts) - 1
        entries = (found.data * self.shares[found.col], (lines, found.col))
        return sparse.csr_array(entries, (n_lines, len(self.places)))


def support_by_class(data: Dataset, fit: LocalFit) -> Longs:
    """The indices into `data.input_rows` of the support vectors, by class and then ascending."""
    inputs = np.flatnonzero(np.isin(data.sample_of_input, fit.support))
    return inputs[np.argsort(data.samples.labels[data.sample_of_input[inputs]], kind="stable")]

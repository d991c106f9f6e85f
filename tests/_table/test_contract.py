import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted

from localsvm._table import TableEncoder, read_labels


class TableNeighbors(ClassifierMixin, BaseEstimator):
    """A classifier that leaves all checking of its input to the table layer."""

    def fit(self, X, y):
        self.encoder_ = TableEncoder()
        matrix = self.encoder_.fit_transform(X, y)
        self.encoder_.schema_.set_input_attributes(self)
        self.classes_, codes = np.unique(read_labels(y, matrix.shape[0]), return_inverse=True)
        self.model_ = KNeighborsClassifier(1).fit(matrix, codes)
        return self

    def predict(self, X):
        check_is_fitted(self)
        return self.classes_[self.model_.predict(self.encoder_.transform(X))]

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


@parametrize_with_checks([TableEncoder(), TableEncoder(scaling="range"), TableNeighbors()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)

"""Leave-one-out kNNSVM, a row at a time."""

import numpy as np

from tests.naive.local import neighbors, svc_scores


def other_neighbors(X, row, k):
    return [other for other in neighbors(X, X[[row]], len(X))[0] if other != row][:k]


def leave_one_out_scores(X, y, k, **options):
    return np.array(
        [
            svc_scores(X, y, other_neighbors(X, row, k), X[[row]], **options)[0]
            for row in range(len(X))
        ]
    )

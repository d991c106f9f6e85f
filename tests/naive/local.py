"""Slow, obvious versions of the local methods."""

import numpy as np
from sklearn.svm import SVC


def squared_distances(X, queries, kernel="rbf", gamma=1.0, degree=3, coef0=0.0):
    if kernel != "poly":
        return np.array([((X - query) ** 2).sum(axis=1) for query in queries])

    def k(a, b):
        return (gamma * (a * b).sum(axis=-1) + coef0) ** degree

    return np.array([k(X, X) + k(query, query) - 2 * k(X, query) for query in queries])


def neighbors(X, queries, k, **kernel):
    return np.argsort(squared_distances(X, queries, **kernel), axis=1, kind="stable")[:, :k]


def svc_scores(X, y, rows, queries, sample_weight=None, **options):
    """A binary SVM's decision values; one class alone scores its sign."""
    if len(set(y[rows])) == 1:
        return np.full(len(queries), 1.0 if y[rows[0]] == y.max() else -1.0)
    weights = None if sample_weight is None else sample_weight[rows]
    if options.get("kernel") == "linear":  # Any tighter, LIBSVM takes millions of steps.
        options["tol"] = 5e-5
    return SVC(**options).fit(X[rows], y[rows], weights).decision_function(queries)


def knnsvm_labels(X, y, queries, k, **options):
    kernel = {
        name: options[name] for name in ("kernel", "gamma", "degree", "coef0") if name in options
    }
    labels = []
    for query, rows in zip(queries, neighbors(X, queries, k, **kernel), strict=True):
        if len(set(y[rows])) == 1:
            labels.append(y[rows[0]])
        else:
            labels.append(SVC(break_ties=True, **options).fit(X[rows], y[rows]).predict([query])[0])
    return np.array(labels)


def cover(X, order, k, n_inner):
    """Neighbourhoods, one centre at a time, and each row's owner."""
    lists, covered = [], set()
    for row in order:
        if row not in covered:
            lists.append(neighbors(X, X[[row]], k)[0].tolist())
            covered.update(lists[-1][:n_inner])
    ranks = [[rows.index(row) if row in rows else k for rows in lists] for row in range(len(X))]
    return np.array(lists), np.argmin(ranks, axis=1)

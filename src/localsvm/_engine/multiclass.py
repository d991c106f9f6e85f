"""Reduces a multiclass problem to binary SVMs (machines), and their outputs to class scores.

Regression is the case of one class: its single machine, against `REST`, gives the single score.
"""

from typing import NamedTuple

import numpy as np

from localsvm._engine.jit import inner, jit
from localsvm._engine.rows import Samples
from localsvm._engine.smo import DualProblem
from localsvm._typing import Floats, Ints

#: Stands for all other classes, as the negative class of a one-vs-rest machine.
REST = -1


class MulticlassScheme(NamedTuple):
    """How a model handles its classes."""

    n_classes: int
    #: One machine for each class; otherwise one for each pair of classes.
    one_vs_rest: bool
    #: Score a class by one-vs-one votes, as `SVC.decision_function` does; otherwise by its smallest
    #: decision value against any other class.
    votes: bool


def max_machines(scheme: MulticlassScheme, size: int) -> int:
    """An upper bound on the number of machines of a model trained on `size` samples."""
    n_present = min(scheme.n_classes, size)
    return n_present if scheme.one_vs_rest else max(1, n_present * (n_present - 1) // 2)


def all_machines(scheme: MulticlassScheme) -> Ints:
    """(n_machines, 2) The positive and negative class of each machine of a model of all classes."""
    if scheme.one_vs_rest:
        pairs = np.arange(scheme.n_classes), np.full(scheme.n_classes, REST)
    else:
        pairs = np.triu_indices(scheme.n_classes, 1)
    return np.column_stack(pairs).astype(np.int32)


@inner
def machine_number(scheme: MulticlassScheme, class_pair: Ints) -> int:
    """The position of `class_pair`, (2,), in `all_machines`."""
    a, b = int(class_pair[0]), int(class_pair[1])
    return a if b == REST else a * (2 * scheme.n_classes - a - 3) // 2 + b - 1


@inner
def list_machines(
    scheme: MulticlassScheme,
    labels: Ints,
    weights: Floats,
    is_correction: bool,
    present: Ints,
    class_pairs: Ints,
) -> int:
    """Write each machine's positive and negative class to `class_pairs`; return their number.

    `class_pairs` is (max_machines, 2), and `present`, (n_classes,), is scratch space. Only classes
    that have a positive weight among `labels`, (size,), get machines. If there is just one, it gets
    a single machine against `REST`.

    A correction may have to hold back a class that it has not seen, so only a pair of two such
    classes gets no machine.
    """
    for label in range(scheme.n_classes):
        present[label] = 0
    for t in range(len(labels)):
        present[labels[t]] |= weights[t] > 0
    count = 0
    for a in range(scheme.n_classes):
        if not (present[a] or is_correction):
            continue
        if scheme.one_vs_rest:
            class_pairs[count, 0], class_pairs[count, 1] = a, REST
            count += 1
            continue
        for b in range(a + 1, scheme.n_classes):
            if present[b] or (is_correction and present[a]):
                class_pairs[count, 0], class_pairs[count, 1] = a, b
                count += 1
    for a in range(scheme.n_classes):
        if present[a] and count == 0:
            class_pairs[0, 0], class_pairs[0, 1] = a, REST
            return 1
    return count


@inner
def is_constant(scheme: MulticlassScheme, class_pairs: Ints, n_machines: int) -> bool:
    """Whether the model saw only one of several classes, and so needs no training."""
    return bool(scheme.n_classes > 1 and n_machines == 1 and class_pairs[0, 1] == REST)


@inner
def set_up_problem(
    samples: Samples,
    members: Ints,
    labels: Ints,
    weights: Floats,
    class_pair: Ints,
    C: float,
    problem: DualProblem,
) -> int:
    """Initialise `problem` at zero for the machine of `class_pair`, (2,); return its size.

    `labels`, (size,), and `weights` are those of the samples `members`. Samples of weight zero are
    held out: they join every machine's problem with zero bounds, only to be scored.
    """
    n = 0
    for t in range(len(labels)):
        if (
            labels[t] == class_pair[0]
            or labels[t] == class_pair[1]
            or class_pair[1] == REST
            or weights[t] == 0
        ):
            is_positive, bound = labels[t] == class_pair[0], C * weights[t]
            problem.positions[n], problem.coefficients[n] = t, 0.0
            problem.lower[n] = 0.0 if is_positive else -bound
            problem.upper[n] = bound if is_positive else 0.0
            y = 1.0 if is_positive else -1.0
            if problem.is_regression:
                y = samples.values[members[t]] - problem.epsilon
            if len(samples.baseline):
                known = samples.baseline[members[t]]
                if class_pair[1] == REST:
                    y -= known[class_pair[0]]
                else:
                    y -= known[class_pair[1]] if is_positive else -known[class_pair[0]]
            problem.gradient[n] = 0.0 if bound == 0 else y
            n += 1
    return n


def score_classes(
    scheme: MulticlassScheme, outputs: Floats, class_pairs: Ints | None = None
) -> Floats:
    """(n_queries, n_classes), from the outputs of these machines, by default `all_machines`."""
    class_pairs = all_machines(scheme) if class_pairs is None else class_pairs
    scores = np.empty((len(outputs), scheme.n_classes))
    _combine_each(scheme, class_pairs, outputs, np.empty((3, scheme.n_classes)), scores)
    return scores


@jit
def _combine_each(
    scheme: MulticlassScheme,
    class_pairs: Ints,
    outputs: Floats,
    accumulators: Floats,
    scores: Floats,
) -> None:
    for query in range(len(outputs)):
        combine_outputs(scheme, class_pairs, outputs[query], accumulators, scores[query])


@inner
def combine_outputs(
    scheme: MulticlassScheme,
    class_pairs: Ints,
    outputs: Floats,
    accumulators: Floats,
    scores: Floats,
) -> None:
    """Turn the machines' decision values, `outputs`, (n_machines,), into `scores`, (n_classes,).

    `class_pairs` is (n_machines, 2), and `accumulators`, (3, n_classes), is scratch space. A class
    that no machine saw scores lowest.
    """
    margins, votes, confidences = accumulators[0], accumulators[1], accumulators[2]
    for label in range(scheme.n_classes):
        margins[label], votes[label], confidences[label] = np.inf, 0.0, 0.0
    for machine in range(len(outputs)):
        a, b, output = class_pairs[machine, 0], class_pairs[machine, 1], outputs[machine]
        margins[a] = min(margins[a], output)
        if b != REST:
            margins[b] = min(margins[b], -output)
            votes[a if output >= 0 else b] += 1
            confidences[a] += output
            confidences[b] -= output
    lowest, n_unseen = -1.0, 0
    for label in range(scheme.n_classes):
        lowest = min(lowest, margins[label])
        n_unseen += margins[label] == np.inf
    for label in range(scheme.n_classes):
        if margins[label] == np.inf:
            scores[label] = -1 / 3 if scheme.votes else lowest
        elif scheme.votes:
            # Count a win with decision value 1 against each unseen class, so that models which saw
            # different classes share a scale. Confidence breaks ties, as in scikit-learn.
            confidence = confidences[label] + n_unseen
            scores[label] = votes[label] + n_unseen + confidence / (3 * (abs(confidence) + 1))
        else:
            scores[label] = margins[label]

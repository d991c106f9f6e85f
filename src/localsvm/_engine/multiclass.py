"""Reduces a multiclass problem to binary SVMs (machines), and their outputs to class scores.

Regression is the case of one class: its single machine, against `REST`, gives the single score.
"""

from typing import NamedTuple

import numpy as np

from localsvm._engine.jit import inner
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


@inner
def list_machines(
    scheme: MulticlassScheme, labels: Ints, weights: Floats, present: Ints, class_pairs: Ints
) -> int:
    """Write each machine's positive and negative class to `class_pairs`; return their number.

    `class_pairs` is (max_machines, 2), and `present`, (n_classes,), is scratch space. Only classes
    that have a positive weight among `labels`, (size,), get machines. If there is just one, it gets
    a single machine against `REST`.
    """
    for label in range(scheme.n_classes):
        present[label] = 0
    for t in range(len(labels)):
        present[labels[t]] |= weights[t] > 0
    n_present = count = 0
    for label in range(scheme.n_classes):
        if present[label]:
            present[n_present] = label
            n_present += 1
    for a in range(n_present):
        if scheme.one_vs_rest or n_present == 1:
            class_pairs[count, 0], class_pairs[count, 1] = present[a], REST
            count += 1
        for b in range(n_present if scheme.one_vs_rest else a + 1, n_present):
            class_pairs[count, 0], class_pairs[count, 1] = present[a], present[b]
            count += 1
    return count


@inner
def is_constant(scheme: MulticlassScheme, class_pairs: Ints, n_machines: int) -> bool:
    """Whether the model saw only one of several classes, and so needs no training."""
    return bool(scheme.n_classes > 1 and n_machines == 1 and class_pairs[0, 1] == REST)


@inner
def set_up_problem(
    labels: Ints, values: Floats, weights: Floats, class_pair: Ints, C: float, problem: DualProblem
) -> int:
    """Initialise `problem` at zero for the machine of `class_pair`, (2,); return its size.

    `labels`, (size,), `values` and `weights` are by position in the block. Samples of weight zero
    are held out: they join every machine's problem with zero bounds, only to be scored.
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
            y = values[t] - problem.epsilon if problem.epsilon >= 0 else 2.0 * is_positive - 1
            problem.gradient[n] = 0.0 if bound == 0 else y
            n += 1
    return n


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

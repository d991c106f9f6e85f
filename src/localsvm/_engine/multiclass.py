"""Splits a many-class problem into binary machines, and combines their outputs into scores."""

from typing import NamedTuple

import numpy as np

from localsvm._engine.jit import inner
from localsvm._engine.smo import DualProblem
from localsvm._typing import Floats, Ints

#: As a machine's negative class: all the others.
REST = -1


class Scheme(NamedTuple):
    n_classes: int
    one_vs_rest: bool
    #: Score by `SVC`'s votes; otherwise by each class's worst margin against any rival.
    votes: bool


def max_machines(scheme: Scheme, size: int) -> int:
    n_present = min(scheme.n_classes, size)
    return n_present if scheme.one_vs_rest else max(1, n_present * (n_present - 1) // 2)


@inner
def list_machines(
    scheme: Scheme, labels: Ints, weights: Floats, present: Ints, class_pairs: Ints
) -> int:
    """Write each machine's positive and negative class; one class alone gets a single machine."""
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
def is_constant(class_pairs: Ints, n_machines: int) -> bool:
    return bool(n_machines == 1 and class_pairs[0, 1] == REST)


@inner
def set_up_problem(
    labels: Ints, weights: Floats, class_pair: Ints, C: float, problem: DualProblem
) -> int:
    """Set up one machine's problem, and return its size. Rows of weight zero are only scored."""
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
            problem.gradient[n] = 0.0 if bound == 0 else 1.0 if is_positive else -1.0
            n += 1
    return n


@inner
def combine_outputs(
    scheme: Scheme, class_pairs: Ints, outputs: Floats, accumulators: Floats, scores: Floats
) -> None:
    """One score a class from one output a machine. A class that no machine saw scores lowest."""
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
            # Unseen classes lose each duel by the margin, which puts all models on one scale.
            confidence = confidences[label] + n_unseen
            scores[label] = votes[label] + n_unseen + confidence / (3 * (abs(confidence) + 1))
        else:
            scores[label] = margins[label]

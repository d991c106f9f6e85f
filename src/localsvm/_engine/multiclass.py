"""Splits a many-class problem into binary machines, and combines their outputs into scores."""

from typing import NamedTuple

import numpy as np

from localsvm._engine.jit import inner
from localsvm._engine.smo import Problem
from localsvm._typing import Floats, Ints

#: As a machine's negative class: all the others.
REST = -1


class Scheme(NamedTuple):
    n_classes: int
    one_vs_rest: bool
    #: Score by `SVC`'s votes; otherwise by each class's worst margin against any rival.
    votes: bool


def most_machines(scheme: Scheme, size: int) -> int:
    present = min(scheme.n_classes, size)
    return present if scheme.one_vs_rest else max(1, present * (present - 1) // 2)


@inner
def list_machines(scheme: Scheme, labels: Ints, weights: Floats, present: Ints, sides: Ints) -> int:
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
            sides[count, 0], sides[count, 1] = present[a], REST
            count += 1
        for b in range(n_present if scheme.one_vs_rest else a + 1, n_present):
            sides[count, 0], sides[count, 1] = present[a], present[b]
            count += 1
    return count


@inner
def is_constant(sides: Ints, n_machines: int) -> bool:
    return bool(n_machines == 1 and sides[0, 1] == REST)


@inner
def pose(labels: Ints, weights: Floats, sides: Ints, cost: float, problem: Problem) -> int:
    """Set up one machine's problem, and return its size. Rows of weight zero are only scored."""
    n = 0
    for t in range(len(labels)):
        if labels[t] == sides[0] or labels[t] == sides[1] or sides[1] == REST or weights[t] == 0:
            is_positive, bound = labels[t] == sides[0], cost * weights[t]
            problem.members[n], problem.coefficients[n] = t, 0.0
            problem.lower[n] = 0.0 if is_positive else -bound
            problem.upper[n] = bound if is_positive else 0.0
            problem.gradient[n] = 0.0 if bound == 0 else 1.0 if is_positive else -1.0
            n += 1
    return n


@inner
def combine(scheme: Scheme, sides: Ints, outputs: Floats, tally: Floats, scores: Floats) -> None:
    """One score a class from one output a machine. A class that no machine saw scores lowest."""
    margins, votes, leads = tally[0], tally[1], tally[2]
    for label in range(scheme.n_classes):
        margins[label], votes[label], leads[label] = np.inf, 0.0, 0.0
    for machine in range(len(outputs)):
        a, b, output = sides[machine, 0], sides[machine, 1], outputs[machine]
        margins[a] = min(margins[a], output)
        if b != REST:
            margins[b] = min(margins[b], -output)
            votes[a if output >= 0 else b] += 1
            leads[a] += output
            leads[b] -= output
    lowest, n_unseen = -1.0, 0
    for label in range(scheme.n_classes):
        lowest = min(lowest, margins[label])
        n_unseen += margins[label] == np.inf
    for label in range(scheme.n_classes):
        if margins[label] == np.inf:
            scores[label] = -1 / 3 if scheme.votes else lowest
        elif scheme.votes:
            # Unseen classes lose each duel by the margin, which puts all models on one scale.
            lead = leads[label] + n_unseen
            scores[label] = votes[label] + n_unseen + lead / (3 * (abs(lead) + 1))
        else:
            scores[label] = margins[label]

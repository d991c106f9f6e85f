"""The cut of space into shards: a binary tree of hyperplanes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from localsvm._typing import Floats, Ints, Longs


def project(matrix: Floats, normal: Floats) -> Floats:
    # Not a matrix product, whose rounding would depend on the batch.
    return np.asarray(np.einsum("ij,j->i", matrix, normal))


class Partition(NamedTuple):
    """A row takes a node's first child if its projection is at most the node's threshold."""

    #: (n_nodes, n_columns) Each has length 1.
    normals: Floats
    thresholds: Floats
    #: (n_nodes, 2) A later node's number, or `~shard`.
    children: Ints

    @property
    def n_shards(self) -> int:
        return len(self.thresholds) + 1

    def route(self, matrix: Floats) -> Iterator[tuple[int, Longs]]:
        """Each shard that any of the rows belong to, and those rows."""
        return ((shard, rows) for shard, rows, _ in self.gather(matrix, np.zeros(self.n_shards)))

    def gather(self, matrix: Floats, margins: Floats) -> Iterator[tuple[int, Longs, Floats]]:
        """Each shard, the rows that lie at most its margin outside it, and how far outside.

        That is the distance beyond the shard's worst-violated plane: positive exactly for the rows
        of other shards, and never more than the distance from the shard.
        """
        # The widest margin below each node. The shards come last, reversed, so that `~shard`, which
        # is negative, indexes them.
        reach = np.append(np.zeros(len(self.thresholds)), margins[::-1])
        for node in reversed(range(len(self.thresholds))):
            reach[node] = reach[self.children[node]].max()
        root = 0 if len(self.thresholds) else ~0
        pending = [(root, np.arange(len(matrix)), np.full(len(matrix), -np.inf))]
        while pending:
            node, rows, outside = pending.pop()
            if node < 0:
                yield ~node, rows, outside
                continue
            heights = project(matrix.take(rows, axis=0), self.normals[node])
            level = self.thresholds[node]
            sides = (heights - level, np.nextafter(level, np.inf) - heights)
            for child, beyond in zip(self.children[node].tolist(), sides, strict=True):
                np.maximum(beyond, outside, out=beyond)
                if len(near := np.flatnonzero(beyond <= reach[child])):
                    pending.append((child, rows[near], beyond[near]))

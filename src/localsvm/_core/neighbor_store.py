"""What a lazy learner keeps: its training samples, and an index over them."""

from typing import Any

import numpy as np

from localsvm._core.dataset import Dataset
from localsvm._core.layout import Layout
from localsvm._core.state import (
    PicklesAsSaved,
    read_floats,
    read_indices,
    read_kernel,
    read_rows,
    require,
)
from localsvm._engine import Kernel, Runner, Samples, build_index


class NeighborStore(PicklesAsSaved):
    def __init__(self, data: Dataset, kernel: Kernel, runner: Runner) -> None:
        self.layout, self.samples, self.originals = data.layout, data.samples, data.originals
        self.kernel = kernel
        self.index = build_index(data.rows, kernel, runner)

    def __len__(self) -> int:
        return len(self.originals)

    def check_fits(self, n_features: int, n_classes: int) -> None:
        require(self.layout.n_features == n_features, "columns")
        require(self.samples.labels.max() + 1 == n_classes, "classes and labels")

    def _saved_state(self) -> dict[str, Any]:
        return {
            "layout": self.layout._asdict(),
            "rows": self.index.rows._asdict(),
            "kernel": self.kernel._asdict(),
            "labels": self.samples.labels,
            "weights": self.samples.weights,
            "originals": self.originals,
        }

    def _restore_state(self, state: dict[str, Any]) -> None:
        self.layout, self.kernel = Layout.read(state["layout"]), read_kernel(state["kernel"])
        rows = read_rows(state["rows"], len(self.layout.dense), self.layout.n_sparse)
        n = len(rows.dense)
        labels, weights = read_indices(state["labels"], n, n), read_floats(state["weights"], n)
        require(weights.min() > 0, "weights")
        self.samples = Samples(np.arange(n, dtype=np.int32), labels, weights)
        self.originals = read_indices(state["originals"], 2**62, n, dtype=np.int64)
        self.index = build_index(rows, self.kernel, Runner())

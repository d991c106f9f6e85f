"""A fitted FaLK-SVM: a bank of local models, and the index that sends a query to them."""

from typing import Any, Self

import numpy as np

from localsvm._core.layout import Layout
from localsvm._core.state import (
    PicklesAsSaved,
    read_bank,
    read_indices,
    read_kernel,
    read_rows,
    read_scheme,
    require,
)
from localsvm._engine import (
    NO_ORIGIN,
    Cover,
    Index,
    Kernel,
    PackedModels,
    Rows,
    Runner,
    Scheme,
    build_index,
    find_neighbors,
    score_models,
    select_rows,
)
from localsvm._typing import Floats, Ints


class LocalPredictor(PicklesAsSaved):
    """The first `len(owners)` rows are signposts: a query uses the models of the nearest ones."""

    def __init__(
        self,
        layout: Layout,
        rows: Rows,
        kernel: Kernel,
        scheme: Scheme,
        bank: PackedModels,
        owners: Ints,
        index: Index,
    ) -> None:
        self.layout, self.rows, self.kernel, self.scheme = layout, rows, kernel, scheme
        self.bank, self.owners, self.index = bank, owners, index

    @classmethod
    def by_centers(
        cls,
        layout: Layout,
        rows: Rows,
        kernel: Kernel,
        scheme: Scheme,
        bank: PackedModels,
        cover: Cover,
        runner: Runner,
    ) -> Self:
        """Only centres are signposts, so rows that no model uses can go."""
        # In row order, for a tie between centres goes to the lower row.
        owners = np.argsort(cover.neighborhoods[:, 0]).astype(np.int32)
        centers = cover.neighborhoods[owners, 0]
        used = np.append(bank.support, bank.origins[bank.origins != NO_ORIGIN])
        kept = np.append(centers, np.setdiff1d(used, centers))
        places = np.full(len(rows.dense) + 1, NO_ORIGIN, np.int32)  # The last serves NO_ORIGIN.
        places[kept] = np.arange(len(kept))
        bank = bank._replace(support=places[bank.support], origins=places[bank.origins])
        index = build_index(select_rows(rows, centers), kernel, runner)
        return cls(layout, select_rows(rows, kept), kernel, scheme, bank, owners, index)

    def route(self, queries: Rows, n_blend: int, runner: Runner) -> Ints:
        return self.owners[find_neighbors(self.index, queries, n_blend, runner)[1]]

    def score(self, queries: Rows, n_blend: int, runner: Runner) -> Floats:
        models = self.route(queries, n_blend, runner)
        return score_models(self.bank, self.rows, self.kernel, self.scheme, queries, models, runner)

    def check_fits(self, n_features: int, n_classes: int) -> None:
        sizes = (self.layout.n_features, self.scheme.n_classes)
        require(sizes == (n_features, n_classes), "columns, classes and local models")

    def _saved_state(self) -> dict[str, Any]:
        parts = ("layout", "rows", "kernel", "scheme", "bank")
        return {"owners": self.owners} | {name: getattr(self, name)._asdict() for name in parts}

    def _restore_state(self, state: dict[str, Any]) -> None:
        self.layout = Layout.read(state["layout"])
        self.rows = read_rows(state["rows"], len(self.layout.dense), self.layout.n_sparse)
        self.kernel, self.scheme = read_kernel(state["kernel"]), read_scheme(state["scheme"])
        n_rows = len(self.rows.dense)
        self.bank = read_bank(state["bank"], n_rows, self.scheme.n_classes)
        self.owners = read_indices(state["owners"], len(self.bank.gammas), -1)
        require(0 < len(self.owners) <= n_rows, "owners and rows")
        signposts = np.arange(len(self.owners))
        rows = self.rows if len(signposts) == n_rows else select_rows(self.rows, signposts)
        self.index = build_index(rows, self.kernel, Runner())

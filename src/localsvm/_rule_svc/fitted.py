"""What a fit leaves behind, and its form in a model file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from localsvm._core import read_floats, read_indices, require
from localsvm._engine import Runner
from localsvm._rule_svc.adapter import RuleAdapter
from localsvm._rule_svc.correction import Correction
from localsvm._rule_svc.fingerprint import Fingerprint
from localsvm._rule_svc.scores import CorrectedScores
from localsvm._rule_svc.weak_spots import Spot, WeakSpot
from localsvm._table import Schema, count_rows
from localsvm._typing import Floats, Longs
from localsvm.errors import InputError


@dataclass(frozen=True)
class Fit:
    """All that a model learns that does not depend on τ."""

    schema: Schema
    guide: RuleAdapter
    correction: Correction
    support: Longs
    chosen: dict[str, Any]
    #: Rows that the correction did not train on, and their true classes.
    evidence: CorrectedScores
    labels: Longs
    error_curve: Floats
    spots: list[tuple[Spot, WeakSpot]]
    fingerprint: Fingerprint

    def contest(self, X: Any, runner: Runner) -> CorrectedScores:
        if not count_rows(X):
            raise InputError("The table is empty: found 0 sample(s) while at least 1 is required.")
        outputs = self.correction.outputs(X, runner)
        return CorrectedScores(*self.guide.apply(X), outputs, self.correction.authority)

    def has_seen(self, X: Any) -> bool:
        """Whether the model, or its rules, are known to have learned from rows of `X`."""
        return self.fingerprint.overlaps(X) or self.guide.was_learned_from(X)

    def saved(self) -> dict[str, Any]:
        return vars(self) | {
            "guide": {"source": self.guide.source, "schema": self.guide.schema},
            "correction": self.correction.saved(),
            "evidence": self.evidence._asdict(),
            "fingerprint": self.fingerprint.keys,
        }

    @classmethod
    def read(cls, state: dict[str, Any], classes: Any, n_features: int) -> "Fit":
        schema, n_classes = state["schema"], len(classes)
        guide = RuleAdapter(state["guide"]["source"], classes, state["guide"]["schema"])
        correction = Correction.read(state["correction"], n_classes)
        for some in (schema, guide.schema, correction.embedding.encoder.schema_):
            require(isinstance(some, Schema) and some.n_columns == n_features, "columns")
        require(hasattr(guide.source, "predict"), "rules")
        labels = read_indices(state["labels"], n_classes, -1, dtype=np.int64)
        n, n_rules, saved = len(labels), len(guide.names), state["evidence"]
        evidence = CorrectedScores(
            read_indices(saved["fired"], n_rules, n, dtype=np.int64),
            read_indices(saved["claims"], n_classes, n, dtype=np.int64),
            read_floats(saved["corrections"], n, n_classes),
            correction.authority,
        )
        spots = [(Spot(*spot), WeakSpot(*found)) for spot, found in state["spots"]]
        require(all(s.fired in range(n_rules) for s, _ in spots), "weak spots and rules")
        require(all(s.label in range(n_classes) for s, _ in spots), "weak spots and classes")
        support = read_indices(state["support"], 2**62, -1, dtype=np.int64)
        curve = read_floats(state["error_curve"], 2, -1)
        chosen = dict(state["chosen"])
        fingerprint = Fingerprint(correction.embedding, read_floats(state["fingerprint"], -1))
        return cls(
            schema, guide, correction, support, chosen, evidence, labels, curve, spots, fingerprint
        )

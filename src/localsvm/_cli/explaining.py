"""The columns that `predict --explain` adds."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from localsvm._cli.console import UsageError, print_facts
from localsvm._estimators import describe
from localsvm._io import ExtraColumns
from localsvm._rule_svc import BaseRuleSVC, Explanation
from localsvm._table import is_missing
from localsvm._tuning import MAX_REASONS
from localsvm.errors import ModelFileError


def explaining_columns(model: Any, notes: Mapping[str, Any]) -> ExtraColumns:
    """Return the function that makes the columns of `--explain` for a batch of rows."""
    about = describe(model)
    if about.kind == "corrected rules" and about.estimator is model:
        return _rule_columns(model, notes)
    if about.shards:
        raise UsageError("--explain cannot explain a sharded model; fit one without --cluster")
    if about.kind != "staged" or about.is_pipeline:
        raise UsageError(
            "--explain needs a model that was fitted with --model auto or --model rule-svm"
        )

    def explain(X: Any) -> pl.DataFrame:
        told = about.estimator.explain(X)  # A threshold changes no score.
        rows = [(each.score, each.baseline, each.from_copies) for each in told]
        schema = dict.fromkeys(["score", "baseline", "from_copies"], pl.Float64)
        return pl.DataFrame(rows, schema, orient="row").hstack(_reason_columns(told, notes))

    if (classes := about.classes) is not None and len(classes) == 2:
        print_facts([("Reasons", f"a positive score or contribution speaks for {classes[1]}")])
    return explain


def _rule_columns(model: BaseRuleSVC, notes: Mapping[str, Any]) -> ExtraColumns:
    """Training rows are named by their lines in the file, or without `notes` by position."""
    lines = notes.get("lines")
    if lines is not None and (np.ndim(lines) != 1 or len(lines) <= model.support_.max(initial=-1)):
        raise ModelFileError("The model file's notes on its training data are damaged")

    def explain(X: Any) -> pl.DataFrame:
        told = model.explain(X)
        columns = dict(zip(Explanation._fields, zip(*told, strict=True), strict=True))
        del columns["prediction"]
        influential = columns.pop("influential_rows")
        name = "influential_rows" if lines is None else "influential_lines"
        columns[name] = tuple(
            " ".join(str(row if lines is None else lines[row]) for row in rows)
            for rows in influential
        )
        return pl.DataFrame(columns).hstack(_reason_columns(told, notes))

    return explain


def _reason_columns(explanations: Sequence[Any], notes: Mapping[str, Any]) -> pl.DataFrame:
    """`reason_1`, `value_1`, `contribution_1` and so on; empty where a row has fewer reasons."""
    columns, reasons = [], [each.reasons for each in explanations]
    if layout := notes.get("layout"):  # x0 is the first index of a file in LIBSVM's format.
        first = layout["first_index"]
        reasons = [[r._replace(column=str(int(r.column[1:]) + first)) for r in e] for e in reasons]
    for rank in range(MAX_REASONS):
        ranked = [each[rank] if rank < len(each) else None for each in reasons]
        columns += [
            pl.Series(f"reason_{rank + 1}", [r and r.column for r in ranked], pl.String),
            pl.Series(f"value_{rank + 1}", [r and _spell(r.value) for r in ranked], pl.String),
            pl.Series(
                f"contribution_{rank + 1}", [r and r.contribution for r in ranked], pl.Float64
            ),
        ]
    return pl.DataFrame(columns)


def _spell(value: Any) -> str | None:
    """As text, since one column of the output holds values of every kind."""
    if is_missing(value):
        return None
    if isinstance(value, date):
        return value.isoformat().removesuffix("+00:00").removesuffix("T00:00:00")
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)

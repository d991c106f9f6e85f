"""The benchmark data sets, split as docs/benchmarks.md says."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import fetch_covtype
from sklearn.preprocessing import MinMaxScaler

NINE_TABLES = (
    *("telco", "bank", "adult", "pendigits", "letter"),
    *("usps", "shuttle", "ijcnn1", "cod_rna"),
)
#: As in that benchmark, two thirds of these train. Two are not of it, but are treated alike.
TABARENA = (
    *("access", "phishing", "bioresponse", "biodegradation", "seismic", "defects", "bankruptcy"),
    *("houses", "used_cars", "pathways", "turbine"),
)


@dataclass(frozen=True)
class Case:
    name: str
    X_train: Any
    y_train: np.ndarray
    X_test: Any
    y_test: np.ndarray

    def as_arrays(self, scale: bool = True) -> "Case":
        """Row-major floats, scaled to [0, 1] on the training rows."""
        train, test = (np.ascontiguousarray(X, float) for X in (self.X_train, self.X_test))
        if scale:
            scaler = MinMaxScaler().fit(train)
            train, test = scaler.transform(train), scaler.transform(test)
        return replace(self, X_train=train, X_test=test)

    def as_float32(self) -> "Case":
        """For timing beside intelex, which computes in the precision of its rows.

        Its release 2026.2 also fits our sparse rows wrongly in float64, giving all one class.
        """
        train, test = (X.astype(np.float32) for X in (self.X_train, self.X_test))
        return replace(self, X_train=train, X_test=test)

    def head(self, n_train: int, n_test: int) -> "Case":
        train, test = slice(n_train), slice(n_test)
        return Case(
            self.name,
            self.X_train[train],
            self.y_train[train],
            self.X_test[test],
            self.y_test[test],
        )


@dataclass(frozen=True)
class Cases:
    folder: Path

    def each(self, *names: str) -> Iterator[Case]:
        """The named cases, with unprocessed columns; those not to be had are skipped aloud."""
        for name in names:
            try:
                table = self._read(name)
            except OSError as error:
                print(f"Skipping {name}: {error}")
            else:
                yield split(name, table)

    def _read(self, name: str) -> pd.DataFrame:
        if name == "telco":
            path = self.folder / "tables/Telco-Customer-Churn.csv"
            table = pd.read_csv(path, na_values=[" "]).drop(columns="customerID")
            return table.rename(columns={"Churn": "class"})
        if name == "bank":
            table = pd.read_csv(self.folder / "tables/bank-full.csv", sep=";")
            return table.drop(columns="duration").rename(columns={"y": "class"})
        if name == "covtype":
            table = self._read("covtype7")
            return table.assign(**{"class": (table["class"] == 2).astype(int)})
        if (path := self.folder / f"classes/{name}.parquet").exists():
            return pd.read_parquet(path).rename(columns={"target": "class"})
        if (path := self.folder / f"amounts/{name}.parquet").exists():
            table = pd.read_parquet(path).astype({"target": float})
            return table.rename(columns={"target": "class"})
        path = self.folder / f"large/{name.replace('covtype7', 'covtype')}.parquet"
        if name == "covtype7" and not path.exists():
            return fetch_covtype(as_frame=True).frame.rename(columns={"Cover_Type": "class"})
        return pd.read_parquet(path)


def cut(name: str, X: pd.DataFrame, y: Any, is_new: Any) -> Case:
    y, is_new = np.asarray(y), np.asarray(is_new)
    return Case(name, X[~is_new], y[~is_new], X[is_new], y[is_new])


def split(name: str, table: pd.DataFrame) -> Case:
    if "split" in table:
        is_train = (table.pop("split") == "train").to_numpy()
        train, test = np.flatnonzero(is_train), np.flatnonzero(~is_train)
    else:
        order = np.random.default_rng(0).permutation(len(table))
        n_train = 2 * len(table) // 3 if name in TABARENA else int(0.8 * len(table))
        train, test = np.split(order, [n_train])
    labels = np.asarray(table.pop("class"))
    X_train, X_test = (table.iloc[rows].reset_index(drop=True) for rows in (train, test))
    return Case(name, X_train, labels[train], X_test, labels[test])

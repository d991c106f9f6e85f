"""A small clean table, and ways to write it."""

import csv
import io
from datetime import date, timedelta

import numpy as np
from polars.testing import assert_frame_equal

from localsvm._io.training_file import ColumnChoices, read_training
from localsvm._read_options import ReadOptions

HEADER = ["age", "income", "joined", "city", "churn"]


def make_rows(n_rows=40, seed=0):
    rng = np.random.default_rng(seed)
    rows = []
    for _ in range(n_rows):
        age = int(rng.integers(18, 80))
        joined = date(2021, 1, 1) + timedelta(int(rng.integers(900)))
        city = str(rng.choice(["Köln", "São Paulo", "Zürich"]))
        income = round(float(rng.uniform(500, 90_000)), 2)
        rows.append([age, income, joined, city, "yes" if age > 50 else "no"])
    return rows


def as_csv(rows, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return text.getvalue()


def format_column(rows, column, formatter):
    index = HEADER.index(column)
    return [[*row[:index], formatter(row[index]), *row[index + 1 :]] for row in rows]


def write(folder, content, name="data.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(folder, content, target="churn", name="data.csv", categorical=(), **options):
    path = write(folder, content, name)
    return read_training(
        path, target, ReadOptions(**options), ColumnChoices(categorical=categorical)
    )


def assert_same(data, clean):
    assert_frame_equal(data.X, clean.X, check_dtypes=False, check_exact=True)
    assert data.y.tolist() == clean.y.tolist()

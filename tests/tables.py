"""Made-up tables with repeated rows, dates and free text."""

import numpy as np
import pandas as pd

WORDS = ["parcel", "came", "today", "driver", "door", "box", "left", "neighbour", "again", "the"]


def make_remarks(rng, is_broken):
    endings = np.where(is_broken, "smashed", "intact")
    return [" ".join([*rng.choice(WORDS, 6), ending]) for ending in endings]


def make_orders(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(n_rows) < 0.4
    hours = pd.to_timedelta(rng.integers(20_000, size=n_rows), "h")
    columns = {
        "amount": np.where(rng.random(n_rows) < 0.1, np.nan, rng.lognormal(7 + y).round(2)),
        "items": rng.integers(1, 40, n_rows),
        "city": rng.choice(["New York", "Köln", "NA"], n_rows),
        "express": rng.random(n_rows) < 0.3 + 0.3 * y,
        "ordered": pd.Timestamp("2021-01-01") + hours,
        "remarks": make_remarks(rng, y ^ (rng.random(n_rows) < 0.1)),
    }
    return pd.DataFrame(columns), y


def make_prices(n_rows, seed=0):
    """Orders from 60 shops, and a price that depends on the shop, the weekday and the remarks."""
    table, _ = make_orders(n_rows, seed)
    rng = np.random.default_rng(seed + 1)
    shop = rng.integers(60, size=n_rows)
    effects = [
        shop % 5,
        3 * (table["ordered"].dt.day_of_week > 4),
        3 * table["remarks"].str.endswith("smashed"),
    ]
    price = 10 + sum(effects) + table["items"] / 10 + rng.normal(0, 0.3, n_rows)
    return table.assign(shop=[f"s{number}" for number in shop]), price.to_numpy().round(2)


def make_cases(n_cases, n_rows_each=1, jitter=0.0, seed=0):
    """Rows, labels and case numbers. A case's rows share a noisy label, and differ by `jitter`."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_cases, 6))
    y = (X[:, 0] + X[:, 1] + 1.3 * rng.normal(size=n_cases) > 0).astype(int)
    cases = rng.permutation(np.arange(n_cases).repeat(n_rows_each))
    X = X[cases] + jitter * rng.normal(size=(len(cases), 6))
    return pd.DataFrame(X, columns=[*"abcdef"]), y[cases], cases


X_NEW, Y_NEW, _ = make_cases(5000, seed=99)

import numpy as np
import pandas as pd

from localsvm import RuleSet

HALVES = RuleSet.parse("if x0 > 0.5 then 1\nelse 0")
THIRDS = RuleSet.parse("if x0 > 0.67 then 2\nif x0 > 0.33 then 1\nelse 0")
CONTRACT = RuleSet.parse('if contract = "monthly" then "leaves"\nelse "stays"')
FIXED = {"C": 10.0, "gamma": 20.0, "preprocess": False, "random_state": 0}


def make_island(n, seed=0, n_classes=2, noise=0.0):
    """Stripes that the rules above describe, but for a disc of the last class: a tenth of all."""
    random = np.random.default_rng(seed)
    X = random.uniform(size=(n, 2))
    y = np.digitize(X[:, 0], [0.5] if n_classes == 2 else [0.33, 0.67])
    y[np.hypot(X[:, 0] - 0.25, X[:, 1] - 0.5) < 0.18] = n_classes - 1
    return X, np.where(random.random(n) < noise, random.integers(n_classes, size=n), y)


def make_customers(n, seed=0):
    """Monthly customers leave, unless they have stayed for over 48 months."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "id": [f"C-{seed}-{at:05}" for at in range(n)],
            "contract": random.choice(["monthly", "yearly"], n),
            "tenure": random.integers(1, 73, n),
            "charge": np.where(random.random(n) < 0.05, np.nan, random.normal(60, 9, n).round(2)),
        }
    )
    leaves = (X.contract == "monthly") & (X.tenure <= 48)
    return X, np.where(leaves ^ (random.random(n) < 0.03), "leaves", "stays")

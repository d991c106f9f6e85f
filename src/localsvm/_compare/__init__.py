"""Cross-validated comparison of classifiers, with significance tests."""

from localsvm._compare.baselines import NAMES, find_unsuited, make_baselines
from localsvm._compare.cross_validation import compare
from localsvm._compare.results import Comparison, Survey
from localsvm._compare.scoring import METRICS
from localsvm._compare.summary import format_gap, pairs_with_baseline

__all__ = [
    "METRICS",
    "NAMES",
    "Comparison",
    "Survey",
    "compare",
    "find_unsuited",
    "format_gap",
    "make_baselines",
    "pairs_with_baseline",
]

"""Cross-validated comparison of classifiers, with significance tests."""

from localsvm._compare.baselines import MODEL_NAMES, find_too_costly, make_baselines
from localsvm._compare.cross_validation import compare
from localsvm._compare.results import Comparison, Survey, baseline_tests, summarize
from localsvm._compare.scoring import METRICS
from localsvm._compare.summary import format_difference

__all__ = [
    "METRICS",
    "MODEL_NAMES",
    "Comparison",
    "Survey",
    "baseline_tests",
    "compare",
    "find_too_costly",
    "format_difference",
    "make_baselines",
    "summarize",
]

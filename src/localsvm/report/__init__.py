"""HTML pages on a fitted model or a comparison, and a picture of a decision boundary."""

from localsvm.report.boundary import plot_boundary
from localsvm.report.comparison import write_comparison
from localsvm.report.model_report import write_report

__all__ = ["plot_boundary", "write_comparison", "write_report"]

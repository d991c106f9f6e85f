"""HTML pages on a fitted model or a comparison, and a picture of a decision boundary."""

from localsvm._report import plot_boundary, write_comparison, write_report

__all__ = ["plot_boundary", "write_comparison", "write_report"]

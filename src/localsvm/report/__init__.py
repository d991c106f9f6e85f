"""An HTML report on a fitted model, and a picture of its decision boundary."""

from localsvm.report.boundary import plot_boundary
from localsvm.report.model_report import write_report

__all__ = ["plot_boundary", "write_report"]

"""The figures, charts and pages behind `localsvm.report`.

A report computes its numbers (`measures`), draws them (`plots`) and fills a template (`page`).
"""

from localsvm._report.boundary import plot_boundary
from localsvm._report.comparison_page import write_comparison
from localsvm._report.model_report import render_report, write_report
from localsvm._report.origins import collect_warnings
from localsvm._report.periods import ReportedRows
from localsvm._report.record import Sources

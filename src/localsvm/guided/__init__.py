"""Readable rules, corrected by an SVM that may overrule them only so often."""

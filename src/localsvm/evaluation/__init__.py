"""Cross-validated comparison of classifiers, with significance tests."""

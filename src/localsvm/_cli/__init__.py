"""The command line, with one file for each command.

A command function's docstring is its `--help` text. The files that `app` imports load NumPy,
scikit-learn, Numba and Polars only inside functions, so that `--help` is quick.
"""

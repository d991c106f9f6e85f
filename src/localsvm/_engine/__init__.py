"""Compiled loops: kernels, solvers, indexes, and the threads that run them."""

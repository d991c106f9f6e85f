"""Benchmarks beside the peers; see docs/benchmarks.md."""

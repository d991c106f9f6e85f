"""One file a part. Each has `run(cases, slow)`, which prints its tables."""

"""Readable rules. Import the public names from `localsvm`."""

"""Classifiers made of many local SVMs. Import the public names from `localsvm`."""

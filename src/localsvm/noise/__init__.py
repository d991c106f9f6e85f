"""Finds wrong labels."""

"""Reruns the two published studies that localsvm's methods come from."""

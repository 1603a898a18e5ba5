"""Benchmarks and maintenance scripts. Not part of the package."""

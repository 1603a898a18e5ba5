"""Frozen copies of a checkout for jobs to run in. docs/snapshots.md describes them."""

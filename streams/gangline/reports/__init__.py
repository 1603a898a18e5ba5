"""Hippo's four flat tables, from the core's state. docs/reports.md describes them."""

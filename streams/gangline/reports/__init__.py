"""Hippo's four flat tables, and accounts of usage. docs/reports.md describes them."""

"""Delimited text as people save it, and the values in its cells."""

"""Gangline's own job file. Each module reads some of its keys, and writes them back."""

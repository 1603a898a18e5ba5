"""Gangline keeps distributed training jobs running on clusters whose accelerators fail."""

__version__ = "0.1.0.dev0"

"""Readers of people's files."""

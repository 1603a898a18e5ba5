"""Replay of the journal."""

"""Queues: who waits, who holds what, and whose turn it is."""

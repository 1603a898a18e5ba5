"""The part that runs on every node."""

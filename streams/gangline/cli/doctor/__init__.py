"""Check this host and its cluster, and say what to do."""

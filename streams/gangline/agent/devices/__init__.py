"""Find a node's accelerators, and read their state."""

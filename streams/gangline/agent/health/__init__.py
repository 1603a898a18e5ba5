"""Watch a node for faults, and publish them."""

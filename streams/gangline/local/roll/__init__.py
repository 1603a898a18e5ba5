"""A command run on node after node, each drained first. docs/nodes.md describes it."""

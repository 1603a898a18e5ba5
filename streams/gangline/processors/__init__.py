"""The monitor, the decider and the views."""

"""Time the file readers, the simulator and the audit on generated input."""

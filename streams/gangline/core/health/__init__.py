"""What nodes report, and what follows from it."""

"""Where a gang can go, and where it should."""

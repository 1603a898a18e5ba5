"""Which job starts next, and where."""

"""Device-hours from the journal: who held them, and how many were lost."""

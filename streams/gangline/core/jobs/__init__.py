"""The life cycle of jobs."""

"""The private broker and the supervisor behind `up` and `demo`."""

"""Tell people what the journal says. docs/notifications.md describes it."""

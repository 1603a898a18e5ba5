"""Break a real cluster under load, and check from outside that nothing was lost or doubled."""

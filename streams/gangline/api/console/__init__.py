"""What the console shows, of the present and of the past."""

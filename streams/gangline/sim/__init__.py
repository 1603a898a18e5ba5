"""Virtual time and simulated nodes around the production core."""

"""Every decision, as a pure function of state, time and inputs."""

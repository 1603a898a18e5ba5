"""The inputs of the YARN Scheduler Load Simulator."""

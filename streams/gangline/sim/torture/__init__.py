"""Fault runs: one seed drives the production logic through all that its messages can suffer."""

"""Reservations as people write them."""

"""Capacity that is booked ahead: the plan, admission to it, and keeping its promises."""

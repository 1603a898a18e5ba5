"""Prometheus metrics. Every label has few values: none names a job, node, user or fault code."""

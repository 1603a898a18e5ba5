"""Kubernetes manifests, read as jobs. docs/manifests.md says what becomes of each field."""

"""Logs, commands and ports of replicas, reached by dialling the API back."""

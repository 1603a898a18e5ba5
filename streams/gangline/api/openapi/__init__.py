"""The OpenAPI document, made from the routes, their row types and the readers of their bodies."""

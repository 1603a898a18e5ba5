"""Readers of Alibaba Hippo's requests and slaves. docs/hippo.md describes them."""

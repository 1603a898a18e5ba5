"""Typed values. The Avro schemas are generated from these classes and their field notes."""

"""Avro codecs, topics and connections."""

"""What a keeper needs to start, confine and signal one replica. Nothing here loads Kafka."""

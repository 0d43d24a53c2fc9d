"""Kafka's clients and topics, and the formats of messages."""

"""Starts Kafka, Redis and the rest on one machine."""

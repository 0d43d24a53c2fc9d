"""Profiles, offsets and the outbox in Redis."""

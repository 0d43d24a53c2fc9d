"""One-off work on a running system: backfill, send, erase, replay, repair, status."""

"""Pure: the stored form of a profile, and merging events into it."""

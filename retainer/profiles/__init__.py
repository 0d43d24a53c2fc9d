"""Pure profile logic: the 180-day window, its bytes, merging events, model inputs."""

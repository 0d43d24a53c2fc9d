"""The simulator, under the name by which the manual imports it."""

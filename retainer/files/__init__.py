"""Users' files in: formats, mappings, and the rows that are rejected."""

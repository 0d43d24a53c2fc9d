"""Retainer beside a tuned peer and plain Faust: `make bench`."""

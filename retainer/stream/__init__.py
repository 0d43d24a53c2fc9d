"""The worker: the Faust agent, one batch, recovery, closing days and the sweep."""

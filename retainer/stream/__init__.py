"""Faust agents, topics, the order of a batch, closing days and the sweep."""

"""Consensus functions that learn a similarity matrix."""

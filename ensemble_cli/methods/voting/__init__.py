"""Consensus functions that relabel and vote."""

"""Consensus functions that partition a graph."""

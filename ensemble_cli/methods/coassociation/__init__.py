"""Consensus functions on a co-association matrix."""

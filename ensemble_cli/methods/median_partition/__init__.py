"""Consensus functions that approximate the median partition."""

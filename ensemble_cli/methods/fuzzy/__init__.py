"""Fuzzy consensus functions."""

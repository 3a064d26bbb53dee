"""Validity indices, stability and significance tests."""

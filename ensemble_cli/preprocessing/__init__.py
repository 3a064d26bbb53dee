"""Conversion of raw columns to typed features or labelings, row alignment, and feature scaling."""

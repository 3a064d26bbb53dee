"""Parsing of files and data frames into raw columns."""

"""The reports of `cluster` and `consensus`, and the files of their numbers."""

"""Execution of a plan, locally or on a Dask cluster."""

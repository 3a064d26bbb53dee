"""Benchmark experiments: config, plan, execution, store and analysis."""

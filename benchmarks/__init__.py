"""Benchmarks of time and memory, with peer libraries measured in the same run. See docs/performance.md."""

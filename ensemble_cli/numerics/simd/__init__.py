"""Explicit SIMD for compiled kernels. Only this package uses llvmlite and the internals of numba."""

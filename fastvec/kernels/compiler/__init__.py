"""Compilation, caching and SIMD primitives: the only user of Numba's private API.

Numba is imported only to compile, so a process whose kernels are cached starts without it.
"""

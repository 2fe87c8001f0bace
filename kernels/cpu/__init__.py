"""Threaded SIMD kernels for the CPU, one operation a file."""

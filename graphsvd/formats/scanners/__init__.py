"""Compiled kernels for text. Each is much faster than Arrow, or handles syntax that Arrow does not."""
